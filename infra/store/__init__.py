"""The dataset store, on a disk or on S3."""
