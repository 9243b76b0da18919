"""Analyses of a trained agent's behaviour and of what its units encode."""
