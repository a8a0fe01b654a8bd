"""A calibration file, and the estimates that it gives. Slicer's process may import this."""
