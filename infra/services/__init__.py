"""The local servers: Prefect, MLflow and MongoDB."""
