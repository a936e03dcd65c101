"""Scoring models, and choosing between two versions of one."""
