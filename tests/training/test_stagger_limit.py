"""The limit on the random steps that desynchronise episodes."""

from helpers import TIMEOUT_SECONDS, load_quick_config

from gemjax.runtime.backend import start_daemon_thread
from gemjax.training.initialisation import Initialiser


def test_stagger_is_limited_in_extremely_long_episode():
    overrides = ["task.id=Steady-toy", "task.max_steps_in_episode=2e9", "train.stagger=true", "agent.kind=mlp"]
    initialiser = Initialiser(load_quick_config(*overrides))

    def find_latest_time():
        return int(initialiser.create_members().envs.env_state.time.max())

    latest_time = start_daemon_thread(find_latest_time).result(TIMEOUT_SECONDS)  # compiled code cannot be interrupted
    assert 0 < latest_time < 100_000
