"""A study's scores as tables, verdicts and pages."""
