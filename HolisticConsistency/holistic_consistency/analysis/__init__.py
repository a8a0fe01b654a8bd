"""Whatever needs true masks: evaluation/, calibration/ and comparison/, one for each job.

Start at truth.py, which finds and reads a case's truth, and accuracy.py, which measures a mask
against it. Nothing here runs a network or loads torch.
"""

__all__ = ["accuracy", "calibration", "comparison", "evaluation"]
