"""Training an ensemble."""
