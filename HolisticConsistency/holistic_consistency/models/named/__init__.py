"""Models that are kept by name in the user's data folder."""
