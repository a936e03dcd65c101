"""Runs and models in MLflow, and which version each name means."""
