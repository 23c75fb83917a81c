"""Trajectories of dim movers in a sequence."""
