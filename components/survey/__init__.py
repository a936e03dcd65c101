"""Running a model on people's own photos and videos, and what is written of it."""
