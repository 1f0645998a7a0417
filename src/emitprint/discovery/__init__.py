"""Unknown vectors to groups."""
