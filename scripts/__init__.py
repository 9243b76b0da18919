"""Experiments, benchmarks and documentation tools. Run them as modules from the root of the repository."""
