"""Named models: copies in the user's data folder, which `--model NAME` finds.

Start at store.py, which lists, finds and removes them. adding.py adds one: contents.py chooses its
files, and transfer.py brings them into a folder from scratch.py. A window uses add_task.py.
"""

__all__ = ["add_task", "adding", "store", "transfer"]
