"""nnU-Net's folders."""
