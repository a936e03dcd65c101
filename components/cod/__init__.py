"""Camouflaged object detection (COD) models."""
