"""Models that a model.json describes: ours, or any other PyTorch network.

Start at loading.py. description.py reads the file, whose parts are in schema.py.
"""

__all__ = ["description", "loading", "schema"]
