"""Pretrained networks: where their weights come from, and how images become their input."""
