"""The schemas of all settings. Each setting is declared once, with its default, range and description.

No module in this package imports jax, so that the command line can validate a config quickly.

Docstrings here are shown to users. A field's docstring is its description in `gemjax show`, in a run's `config.yaml`
and in the settings reference. A schema's docstring is the comment on its section in the first two.
"""
