"""The base classes of sequence memories."""

from collections.abc import Callable
from typing import override

import flax.linen as nn
import jax
from jax import Array

from gemjax.modules.recurrence import REMAT_POLICY, Run, once, select_by_mask, through_time
from gemjax.runtime.types import PyTree

type Definition = Callable[..., object]
"""A class or function whose source code defines part of an agent."""


class Memory(nn.Module):
    """The base class of a recurrent module that updates its state from one input per step.

    A subclass must define `initial_state` and `step`. The other methods have defaults that are built on those two.

    A state is a tree of arrays whose first axis is B. A memory that is registered with
    `gemjax.agents.register_memory` receives inputs `[B, width]`, and must return outputs `[B, n]`.

    Attributes:
        width: The number of input features. The built-in memories also use it as their number of units.
    """

    width: int = 64

    @classmethod
    def code(cls) -> Definition:
        """Return the class or function that defines this memory.

        If it comes from a plugin, a run records a digest of its source, and does not resume after that is edited.
        """
        return cls

    def initial_state(self, batch: int) -> PyTree:
        """Create the state at the start of an episode. Every subclass must define this.

        Args:
            batch: The number of environments, B.

        Returns:
            A tree of arrays `[B, ...]`. It need not be zeros.
        """
        raise NotImplementedError

    def step(self, state: PyTree, inputs: PyTree) -> tuple[PyTree, PyTree]:
        """Process one step's inputs. Every subclass must define this.

        Args:
            state: The previous state. It has already been reset in the environments whose episode starts now.
            inputs: The inputs of this step, `[B, ...]`.

        Returns:
            The next state, and the output of this step.
        """
        raise NotImplementedError

    def reset(self, state: PyTree, first: Array) -> PyTree:
        """Reset the state of the environments that start an episode.

        Args:
            state: The previous state.
            first: A mask `[B]` of the environments that start an episode.

        Returns:
            `initial_state` where `first` is true, and `state` elsewhere.
        """
        return select_by_mask(first, self.initial_state(len(first)), state)

    def __call__(self, state: PyTree, inputs: PyTree, first: Array) -> tuple[PyTree, PyTree]:
        """Run one step of acting: `reset`, then `step`.

        Args:
            state: The previous state.
            inputs: The inputs of this step, `[B, ...]`.
            first: A mask `[B]` of the environments that start an episode.

        Returns:
            The next state, and the output of this step.
        """
        return self.step(self.reset(state, first), inputs)

    def scan(self, state: PyTree, inputs: PyTree, first: Array) -> tuple[PyTree, PyTree]:
        """Run `reset` and `step` over a sequence. A subclass may override this with a faster equivalent.

        Args:
            state: The state before the first step.
            inputs: The inputs of every step, `[T, B, ...]`.
            first: A mask `[T, B]` of the steps that start an episode.

        Returns:
            The state after the last step, and the outputs of every step, `[T, B, ...]`.
        """
        rematerialised_step = nn.remat(Memory.__call__, prevent_cse=False, policy=REMAT_POLICY)
        scan_steps = nn.scan(rematerialised_step, variable_broadcast="params", split_rngs={"params": False})
        return scan_steps(self, state, inputs, first)


class Recurrence(Memory):
    """A memory whose initial state is zeros, and which does all state-independent work outside the loop over time.

    A subclass defines `initial_state` and `unroll`, from which both `step` and `scan` are derived.
    """

    def unroll(self, state: PyTree, inputs: PyTree, first: Array | None, run: Run) -> tuple[PyTree, PyTree]:
        """Process one step or a whole sequence, depending on `run`.

        Args:
            state: The previous state.
            inputs: The inputs: `[B, ...]` for one step, or `[T, B, ...]` for a sequence.
            first: A mask `[T, B]` of the steps that start an episode. None for one step, whose state is already reset.
            run: `once` for one step, or `through_time` for a sequence.

        Returns:
            The state and the output after each step, with the leading axes of `inputs`.
        """
        raise NotImplementedError

    @override
    def step(self, state: PyTree, inputs: PyTree) -> tuple[PyTree, PyTree]:
        return self.unroll(state, inputs, None, once)

    @override
    def scan(self, state: PyTree, inputs: PyTree, first: Array) -> tuple[PyTree, PyTree]:
        states, outputs = self.unroll(state, inputs, first, through_time)
        last_state = jax.tree.map(lambda leaf: leaf[-1], states)
        return last_state, outputs
