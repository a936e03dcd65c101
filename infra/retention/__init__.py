"""What the store must keep, and deleting the rest."""
