"""Patch sets: the format of engines and fixes, loading them and choosing among them."""
