"""Comparing models on one test set, as the Touchstone benchmark does."""
