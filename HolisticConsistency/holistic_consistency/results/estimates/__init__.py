"""A calibration file, and the estimates that it gives. Slicer's process may import this.

Start at calibration.py, the file. applying.py turns a score into an estimate and a suggestion,
coverage.py says where those may not hold, and text.py words them. analysis/calibration/ fits it.
"""

__all__ = ["applying", "calibration", "coverage", "text"]
