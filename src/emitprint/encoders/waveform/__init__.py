"""Frames of a common preamble to a few coordinates in which devices differ."""
