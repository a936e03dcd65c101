"""How well items are counted."""
