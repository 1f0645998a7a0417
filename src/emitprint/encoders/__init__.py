"""Frames to vectors."""
