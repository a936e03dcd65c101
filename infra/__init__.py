"""The outside world: storage, MLflow, FiftyOne and local services."""
