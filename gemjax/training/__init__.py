"""The compiled training step. This package does no I/O and depends on no particular task or agent."""
