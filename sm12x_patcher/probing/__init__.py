"""Runs a fix's reproduction in the engine's own interpreter."""
