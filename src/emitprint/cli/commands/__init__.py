"""One module for each command, or family of commands.

They import NumPy and the library inside their functions, so that `--help` stays quick.
"""
