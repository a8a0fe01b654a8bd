"""From what the user names to scans that a model can take.

finding.py lists the cases, with case_list.py for a CSV, and scans.py reads one. fingerprints.py
tells whether its files have changed. File formats themselves are read in images/.
"""

__all__ = ["finding", "fingerprints", "scans"]
