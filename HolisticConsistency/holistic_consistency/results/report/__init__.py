"""HTML reports and their pictures. Each page is one file, which loads nothing from elsewhere.

Start at cohort.py, a result folder's report.html. pages.py and figures.py also serve the reports of
analysis/. Slicer's process lacks their libraries, and may import only placeholder.py.
"""

__all__ = ["cohort", "figures", "pages", "picture", "placeholder"]
