"""Scoring many scans."""
