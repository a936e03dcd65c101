"""Detectors that find what was requested."""
