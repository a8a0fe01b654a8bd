"""Setting up the packages that the worker needs, and checking them. Never imports torch."""
