"""`dinocod`, the default camouflage model."""
