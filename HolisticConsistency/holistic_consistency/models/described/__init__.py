"""Models that a model.json describes: ours, or any other PyTorch network."""
