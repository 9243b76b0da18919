"""Running one faculty of the preset `general` on given inputs, in one environment."""

import functools

import jax
import numpy as np

import gemjax
from gemjax.agents import Inputs
from gemjax.agents.gem.faculties import FACULTIES


@functools.cache
def load_agent_settings():
    return gemjax.load_config("general").agent


def create_faculty(name, spec, lesions=(), **setting_values):
    agent_settings = load_agent_settings()
    settings = getattr(agent_settings, name).with_values(setting_values)
    faculty_class = FACULTIES[name].select_variant(settings)
    return faculty_class(name=name, settings=settings, agent=agent_settings, spec=spec, lesions=frozenset(lesions))


def build_sequence_inputs(observations, actions=None, rewards=None, **other_outputs):
    """Return inputs `[T, 1, ...]` from arrays `[T, ...]`. The observation is both the fovea and the periphery."""
    step_count = len(observations)
    inputs = Inputs(
        observation=observations,
        fovea=observations,
        periphery=observations,
        action=np.zeros((step_count, 1)) if actions is None else actions,
        reward=np.zeros(step_count) if rewards is None else rewards,
        others=other_outputs,
    )
    return jax.tree.map(lambda leaf: np.float32(leaf)[:, None], inputs)


def build_first_mask(step_count, episode_starts):
    """Return a mask `[T, 1]` that is true at the step indices in `episode_starts`."""
    return np.isin(np.arange(step_count), episode_starts)[:, None]


def scan_faculty(faculty, params, inputs, episode_starts=()):
    """Return the outputs `[T, ...]` of `faculty`, starting from its initial state."""
    first = build_first_mask(len(inputs.reward), episode_starts)

    def compute_outputs(module, inputs):
        _, outputs = module.scan(module.initial_state(1), inputs, first)
        return outputs

    outputs = jax.jit(functools.partial(faculty.apply, method=compute_outputs))({"params": params}, inputs)
    return jax.tree.map(lambda leaf: np.asarray(leaf)[:, 0], outputs)
