"""The curriculum, which moves a member's task settings from easy values to their final ones."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.settings.run import Config

SCORE_DECAY = 0.75  # multiplies `score_sum` and `sample_count` on each rollout that adds a sample


class CurriculumState(struct.PyTreeNode):
    """One member's position in the curriculum, and its recent score. All fields are scalars.

    Attributes:
        rollout_count: The number of rollouts that advanced the curriculum.
        score_sum: An exponentially decaying sum of correct answers, or of episode returns.
        sample_count: The matching sum of trials, or of episodes.
    """

    rollout_count: Array
    score_sum: Array
    sample_count: Array

    @classmethod
    def create_initial(cls) -> "CurriculumState":
        """Return the state at the start of the curriculum."""
        return cls(rollout_count=jnp.int32(0), score_sum=jnp.zeros(()), sample_count=jnp.zeros(()))

    def compute_progress(self, config: Config) -> Array:
        """Compute the fraction of `curriculum.steps` that is complete.

        Args:
            config: The member's config.

        Returns:
            A scalar from 0, at `curriculum.start`, to 1, at the final task.
        """
        step_count = self.rollout_count * float(config.train.steps_per_update)
        return jnp.minimum(step_count / config.curriculum.steps, 1)

    def add_rollout_scores(self, config: Config, metrics: dict[str, Array]) -> "CurriculumState":
        """Update the recent score, and advance by one rollout if it reaches `curriculum.threshold`.

        With `curriculum.follows=schedule`, every rollout advances. Progress never decreases.

        Args:
            config: The member's config.
            metrics: The rollout's sums: `return` and `episodes`, or `correct` and `trials`.

        Returns:
            The new state.
        """
        settings = config.curriculum
        if settings.follows == "return":
            rollout_score = metrics["return"]
            rollout_sample_count = metrics["episodes"]
        else:
            rollout_score = metrics["correct"]
            rollout_sample_count = metrics["trials"]
        decay = jnp.where(rollout_sample_count > 0, SCORE_DECAY, 1.0)
        score_sum = decay * self.score_sum + rollout_score
        sample_count = decay * self.sample_count + rollout_sample_count
        has_reached_threshold = (sample_count > 0) & (score_sum >= settings.threshold * sample_count)
        is_advancing = (settings.follows == "schedule") | has_reached_threshold
        return CurriculumState(self.rollout_count + is_advancing, score_sum, sample_count)


def apply_curriculum(
    config: Config, traced_settings: dict[str, Array], curriculum: CurriculumState | None
) -> dict[str, Array]:
    """Interpolate each task setting in `curriculum.start` linearly towards its final value.

    Args:
        config: The run's config.
        traced_settings: One member's traced settings, which hold the final values.
        curriculum: The member's curriculum state, or None if there is no curriculum.

    Returns:
        `traced_settings` with the current values. Integer settings are rounded.
    """
    if curriculum is None:
        return traced_settings
    progress = curriculum.compute_progress(config.with_values(traced_settings))
    current_settings = dict(traced_settings)
    for name, start_value in config.curriculum.start.items():
        final_value = traced_settings[f"task.{name}"]
        value = (1 - progress) * start_value + progress * final_value
        if final_value.dtype == jnp.int32:
            value = jnp.round(value).astype(final_value.dtype)
        current_settings[f"task.{name}"] = value
    return current_settings
