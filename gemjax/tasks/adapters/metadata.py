"""Properties of third-party environments that the environments do not declare themselves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class EnvironmentMetadata:
    """How an environment's episodes end and are scored, and which files it needs.

    Attributes:
        bootstrap: False if the time limit is the task's real end, so that no value follows the last step.
        is_scored_by_reward: Whether an episode is one trial, which is correct if its last reward is positive.
        length_parameter: The name of a traced parameter that sets the episode's length, in place of
            `max_steps_in_episode`.
        get_episode_length: For an environment whose episodes end well before its time limit, a function from the
            task's settings to the number of steps.
        download_paths: The files that the constructor downloads if they are missing.
    """

    bootstrap: bool = True
    is_scored_by_reward: bool = False
    length_parameter: str | None = None
    get_episode_length: Callable[[Any], int] | None = None  # the settings class is generated at run time
    download_paths: tuple[str, ...] = ()


FINITE_HORIZON_PREFIXES = ("gymnasium/popgym-",)
"""Id prefixes of the Gymnasium tasks that are scored up to their truncation, which is therefore their real end."""

MNIST_PATHS = (
    "/tmp/mnist/train-images-idx3-ubyte.gz",
    "/tmp/mnist/train-labels-idx1-ubyte.gz",
    "/tmp/mnist/t10k-images-idx3-ubyte.gz",
    "/tmp/mnist/t10k-labels-idx1-ubyte.gz",
)
"""The files in which gymnax stores MNIST."""

ENVIRONMENT_METADATA = {
    "Catch-bsuite": EnvironmentMetadata(
        is_scored_by_reward=True, get_episode_length=lambda settings: settings.rows - 1
    ),
    "SimpleBandit-bsuite": EnvironmentMetadata(get_episode_length=lambda settings: 1),
    "MNISTBandit-bsuite": EnvironmentMetadata(get_episode_length=lambda settings: 1, download_paths=MNIST_PATHS),
    "MemoryChain-bsuite": EnvironmentMetadata(is_scored_by_reward=True, length_parameter="memory_length"),
    "UmbrellaChain-bsuite": EnvironmentMetadata(is_scored_by_reward=True, length_parameter="chain_length"),
    "DeepSea-bsuite": EnvironmentMetadata(bootstrap=False),
    "DiscountingChain-bsuite": EnvironmentMetadata(bootstrap=False),
    "BernoulliBandit-misc": EnvironmentMetadata(bootstrap=False),
    "GaussianBandit-misc": EnvironmentMetadata(bootstrap=False),
    "MetaMaze-misc": EnvironmentMetadata(bootstrap=False),
    "PointRobot-misc": EnvironmentMetadata(bootstrap=False),
}
"""The metadata of the gymnax environments that differ from the defaults, by task id."""
