"""What each command says of its result."""
