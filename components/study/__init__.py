"""Comparing many trained models: tables, intervals and the report."""
