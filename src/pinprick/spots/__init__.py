"""Small targets in one infrared frame."""
