"""Running a model on a survey, and what is written of it."""
