"""Writing a result folder's reviewed masks into a folder for other programs.

Start at `export.export_folder`: `selection` picks the cases, `numbering` gives each structure one
label, `formats` writes them, and `folder` and `ownership` see that no one else's file is lost.
"""

__all__ = ["export", "folder", "formats", "selection", "tables"]
