"""Generators of the pages and figures under docs/."""
