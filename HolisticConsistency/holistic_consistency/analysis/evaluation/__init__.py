"""How well the scores, heatmaps and findings of a result folder find what is truly wrong.

Start at evaluate.py. It has measured.py measure each case, groups.py sum them up with intervals
from bootstrap.py, and report.py show the figures. docs/evaluation.md defines each.
"""

__all__ = ["evaluate", "report", "wording"]
