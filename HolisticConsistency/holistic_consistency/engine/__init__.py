"""From a scan to its members' masks and a stored result."""
