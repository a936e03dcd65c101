"""`exemplar`, the default detector."""
