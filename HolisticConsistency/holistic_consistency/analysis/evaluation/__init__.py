"""Scores against the truth: how well they find bad masks."""
