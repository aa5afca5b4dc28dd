"""Says from an environment's files why its engine will not start. Runs none of its code."""
