"""Vectors to a score and a nearest device, and the threshold on that score."""
