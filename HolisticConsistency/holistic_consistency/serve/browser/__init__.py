"""The review in a browser: trame-slicer's views and editor, behind one guarded socket."""
