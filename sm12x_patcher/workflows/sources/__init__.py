"""The ways in to `import` other than a file of diffs. Each gives `Submission`s."""
