"""Sweeps: many configs that are trained in batches where they share a compiled program, and then ranked."""
