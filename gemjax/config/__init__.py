"""Loading of presets, YAML files and overrides into a validated `Config`, and formatting of a config as text.

Each source of settings is read into a *layer*: a flat dict with dotted keys, such as `{"train.lr": 0.003}`. The layers
are merged in order, and the result is validated against the schemas in `gemjax.settings`.
"""
