"""The host side of a run: its directory, checkpoints and logs, and the loop that drives the compiled training step."""
