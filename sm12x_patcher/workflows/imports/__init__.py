"""The steps of `import`, from what was read to what is written."""
