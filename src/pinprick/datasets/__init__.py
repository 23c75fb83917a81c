"""Label formats, splits and checks."""
