"""What DATA and MODEL mean to every step, and how data enters the store."""
