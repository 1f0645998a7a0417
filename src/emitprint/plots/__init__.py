"""Pictures of the library's results."""
