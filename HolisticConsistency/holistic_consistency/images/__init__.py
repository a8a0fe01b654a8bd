"""Scans and masks: geometry, reading and writing."""
