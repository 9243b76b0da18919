"""Learning experiments. Their figures are in docs/reference/results.md."""
