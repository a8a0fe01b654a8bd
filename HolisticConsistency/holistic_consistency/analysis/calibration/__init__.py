"""Fitting a calibration to cases whose true Dice is known.

Start at calibrate.py. It takes its cases from labelled.py, the estimate's curve from fitting.py and
the safe threshold from threshold.py. The file and its use are in results/estimates/.
"""

__all__ = ["audit", "calibrate", "wording"]
