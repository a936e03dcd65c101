"""Counting the items in photos and videos, each once."""
