"""Boxes with classes in aerial and satellite scenes."""
