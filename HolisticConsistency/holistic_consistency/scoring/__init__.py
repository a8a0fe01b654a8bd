"""Scores and heatmaps, as pure functions on arrays."""
