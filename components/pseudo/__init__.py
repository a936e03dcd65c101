"""Pseudo data (Object Discovery by Request, 2024): a few examples, pasted into unlabelled scenes."""
