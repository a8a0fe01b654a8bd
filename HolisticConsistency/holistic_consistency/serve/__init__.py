"""Whatever listens on a socket.

So far that is `browser/`, the review in a browser. Start at `browser/launch.py`.
"""

__all__ = ["browser"]
