"""Simulated scenes, sensors and weather."""
