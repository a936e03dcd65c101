"""Predictions against the truth: anyone's saved files, or a model's on a dataset."""
