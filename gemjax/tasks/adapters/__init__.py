"""Adapters that present gymnax, gymnax 0.x and Gymnasium environments to the trainer as tasks."""
