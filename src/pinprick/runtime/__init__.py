"""Running a model, whole or over tiles."""
