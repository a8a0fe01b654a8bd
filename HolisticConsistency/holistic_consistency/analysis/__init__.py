"""Whatever needs true masks."""
