"""One training run: what it will be, doing it, and one process's share of it."""
