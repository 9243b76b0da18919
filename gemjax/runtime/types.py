"""Type aliases that say what a value is. Importing this module does not import jax."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jax import Array

type PyTree = Any
"""Any nest of tuples, dicts and registered dataclasses with arrays at the leaves."""

type ParamTree = Mapping[str, Any]
"""The `params` collection of a Flax module: nested mappings with arrays at the leaves."""

type PRNGKey = Array
"""A typed jax random key, or an array of them."""

type JSONValue = Any
"""A value that `json.loads` returns or `json.dumps` accepts."""

type JSONObject = dict[str, JSONValue]
"""A JSON object."""

type SettingValue = Any
"""The value of one setting, as YAML gives it: a scalar, a list or a mapping."""
