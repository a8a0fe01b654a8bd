"""Finding scans."""
