"""Chooses, repacks, builds and inspects wheels."""
