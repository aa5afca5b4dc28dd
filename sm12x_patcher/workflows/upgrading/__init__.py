"""The steps of `rebase`, `rebase --fork` and `resolve`."""
