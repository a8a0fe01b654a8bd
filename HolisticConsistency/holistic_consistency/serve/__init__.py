"""Whatever listens."""
