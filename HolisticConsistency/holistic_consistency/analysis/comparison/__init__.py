"""Comparing models on one test set, as the Touchstone benchmark does.

Start at compare.py: it reads (folders.py, metadata.py), aligns, ranks, tests subgroups and reports.
Each step adds what the reader must know to one list, `warnings`, that is passed along.
"""

__all__ = ["compare", "report"]
