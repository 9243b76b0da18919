"""Type aliases for the objects of environment libraries, which share conventions but no base classes."""

from typing import Any

type Space = Any
"""An observation space or an action space of gymnax, Gymnasium or a similar library."""

type JaxEnvironment = Any
"""An object with gymnax's methods `reset`, `step`, `observation_space` and `action_space`."""

type EnvironmentParams = Any
"""The `params` argument of a `JaxEnvironment`'s methods. It is usually a frozen dataclass."""
