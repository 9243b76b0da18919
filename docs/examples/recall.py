"""An example task, in which the agent names the symbol that was shown exactly `lag` steps ago."""

from typing import override

import gymnax
import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array


@struct.dataclass
class Params(environment.EnvParams):
    """The task's parameters. Each field becomes a setting `task.NAME`."""

    max_steps_in_episode: int = 256
    reward: float = 1.0  # a float field is traced, so changing it causes no recompilation


@struct.dataclass
class State(environment.EnvState):
    """The state of one environment."""

    shown: Array  # [lag + 1] the latest symbols, newest first


class Recall(environment.Environment):
    """A stream of random symbols. From step `lag` on, every step is a trial."""

    def __init__(self, lag: int = 32, symbols: int = 4) -> None:
        """Create the task. Each argument becomes a setting `task.NAME`.

        Args:
            lag: The number of steps between a symbol and its recall.
            symbols: The number of different symbols.
        """
        self.lag = lag
        self.symbols = symbols

    @override
    @property
    def default_params(self) -> Params:
        return Params()

    @override
    def reset_env(self, key: Array, params: Params) -> tuple[Array, State]:
        symbol = jax.random.randint(key, (), 0, self.symbols)
        state = State(time=0, shown=jnp.full(self.lag + 1, symbol))
        return state.shown[0], state

    @override
    def step_env(
        self, key: Array, state: State, action: Array, params: Params
    ) -> tuple[Array, State, Array, bool, dict]:
        is_trial = state.time >= self.lag
        is_correct = is_trial & (action == state.shown[-1])
        symbol = jax.random.randint(key, (), 0, self.symbols)
        next_state = State(time=state.time + 1, shown=jnp.roll(state.shown, 1).at[0].set(symbol))
        is_terminated = False  # only the time limit ends an episode
        info = {"trial_end": is_trial, "correct": is_correct}
        return symbol, next_state, params.reward * is_correct, is_terminated, info

    @override
    def observation_space(self, params: Params) -> spaces.Discrete:
        return spaces.Discrete(self.symbols)

    @override
    def action_space(self, params: Params) -> spaces.Discrete:
        return spaces.Discrete(self.symbols)


gymnax.register("Recall-example", Recall)
