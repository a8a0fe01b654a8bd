"""The desktop panel: the only code that imports qt or ctk. Behaviour lives in the workbench."""
