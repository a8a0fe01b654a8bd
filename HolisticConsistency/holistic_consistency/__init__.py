"""How far to trust an automatic segmentation, with no ground truth."""
