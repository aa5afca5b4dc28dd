"""Processes, git, HTTP and the cache. Nothing here knows an engine."""
