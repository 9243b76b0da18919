"""Eleven findings on human working memory, and tests of whether a trained agent replicates them."""
