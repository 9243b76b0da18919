"""Checks that small agents learn. Run them with `python -m scripts.experiments.learning_checks`."""
