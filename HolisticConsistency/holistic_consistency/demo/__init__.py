"""The bundled model and scans.

files.py says where they are, and cohort.py makes the scans that `demo` scores.
"""

__all__ = ["cohort", "files"]
