"""Fitting a calibration to cases whose true masks are known."""
