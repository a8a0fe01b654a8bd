"""Training a deep ensemble through nnU-Net itself."""
