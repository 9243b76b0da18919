"""The grid cells of the location layer."""

from types import SimpleNamespace

import jax
import numpy as np
from helpers import build_faculty_inputs

import gemjax
from gemjax.agents.gem.faculties.location import LocationFaculty
from gemjax.agents.interface import Percept
from gemjax.tasks.adapters.factory import create_task

POSITION_COUNT = 50
MIN_DISTINCT_RATE_DIFFERENCE = 0.3


def compute_mirror_differences(phase_count):
    """Return, for random positions `x`, the largest difference between a grid cell's rates at `x` and at `-x`."""
    config = gemjax.load_config("foraging", {"agent.space.phases": phase_count})
    spec = create_task(config.task).spec
    faculty = LocationFaculty(settings=config.agent.location, agent=config.agent, spec=spec).bind({})
    observation = np.zeros((POSITION_COUNT, spec.observation_size))
    percept = Percept(observation=observation, last_action=None, last_reward=np.zeros(POSITION_COUNT), first=None)

    @jax.jit
    def compute_grid_rates(positions):
        inputs = build_faculty_inputs(percept, spec).replace(others={"space": SimpleNamespace(position=positions)})
        _, output = faculty.step(None, inputs)
        return output.cell_rates["grid"]

    positions = np.random.default_rng(0).uniform(0.5, 2, (POSITION_COUNT, 2)) * [1, -1]
    rates, mirrored_rates = jax.device_get((compute_grid_rates(positions), compute_grid_rates(-positions)))
    return np.abs(rates - mirrored_rates).max(-1)


def test_default_grid_code_distinguishes_mirrored_positions():
    assert (compute_mirror_differences(phase_count=None) > MIN_DISTINCT_RATE_DIFFERENCE).all()


def test_grid_code_with_two_phases_confuses_mirrored_positions():
    assert (compute_mirror_differences(phase_count=2) <= MIN_DISTINCT_RATE_DIFFERENCE).all()
