"""nnU-Net v2's results, read as they are and without nnU-Net.

Start at loading.py. plans.py turns its JSON into our terms.
"""

__all__ = ["layout", "loading", "plans"]
