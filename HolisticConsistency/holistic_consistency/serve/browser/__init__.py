"""The review in a browser: one `ReviewSession` and trame-slicer's views, behind a guarded socket.

Start at `launch.py`. A message passes from `server` through `windows` to `actions`, and
`description` gives the answer that the scripts in `page/` draw.
"""

__all__ = ["launch", "renderer"]
