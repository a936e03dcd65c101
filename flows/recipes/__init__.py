"""Recipes and settings: what users write, as typed records."""
