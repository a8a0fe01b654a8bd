"""Training an ensemble whose side heads can be scored.

Start at `train_ensemble` in ensemble.py. It reads a training set (dataset.py), chooses a network
(planning.py, plan.py), prepares the cases (examples.py), and fits each member (fitting.py) on
random batches (batches.py). nnunet.py leaves the same job to nnU-Net. Both take options.py.
"""

__all__ = ["ensemble", "nnunet", "options"]
