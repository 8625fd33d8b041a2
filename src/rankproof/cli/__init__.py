"""The command line: one thin module per command.

Modules here import the library inside their functions, which keeps `--help` quick.
"""
