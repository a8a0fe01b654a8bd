"""The command line: each command parses its options, runs one job and prints.

main.py lists the commands. Those that have a function in api.py call it once, as a script would,
and print only what it gives them. Modules here import nothing heavy until a command runs.
"""

__all__ = ["main"]
