"""Fitting a trained agent, and standard models of working memory, to trials from human subjects."""
