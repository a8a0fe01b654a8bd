"""Reviewed masks and the decision log, for use elsewhere."""
