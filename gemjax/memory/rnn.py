"""Gated recurrent networks. The GRU and the LSTM have the same params and initialisers as Flax's cells."""

from collections.abc import Callable, Container, Sequence
from typing import ClassVar, override

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.recurrent import DenseParams
from jax import Array

from gemjax.memory.base import Definition, Memory, Recurrence
from gemjax.modules.recurrence import Run, bind_recurrent_kernel
from gemjax.runtime.types import PyTree
from gemjax.runtime.xla_hints import apply_affine

LSTMState = tuple[Array, Array]
"""The cell state and the hidden state of an LSTM, each `[B, H]`."""

# Flax's names for the layers of its cells. The first letter is the source (input or hidden), and the second the gate.
GRU_INPUT_LAYERS = ("ir", "iz", "in")
GRU_RECURRENT_LAYERS = ("hr", "hz", "hn")
LSTM_INPUT_LAYERS = ("ii", "if", "ig", "io")
LSTM_RECURRENT_LAYERS = ("hi", "hf", "hg", "ho")


def _create_gate_params(
    layer_names: Sequence[str], inputs: Array, width: int, biased_layer_names: Container[str]
) -> tuple[Array, Array]:
    """Return the layers' concatenated kernels and biases, for one matrix product. A missing bias is filled with 0."""
    kernels = []
    biases = []
    for name in layer_names:
        is_recurrent = name.startswith("h")
        kernel_init = nn.initializers.orthogonal() if is_recurrent else nn.linear.default_kernel_init
        layer = DenseParams(width, use_bias=name in biased_layer_names, kernel_init=kernel_init, name=name)
        kernel, bias = layer(inputs)
        kernels.append(kernel)
        biases.append(jnp.zeros(width) if bias is None else bias)
    return jnp.concatenate(kernels, 1), jnp.concatenate(biases)


class GRU(Recurrence):
    """A gated recurrent unit, equivalent to `flax.linen.GRUCell`. Its state and its output are both `[B, width]`.

    The input's matrix products are computed for a whole sequence at once, outside the loop over time.

    Attributes:
        width: The number of hidden units.
    """

    @override
    def initial_state(self, batch: int) -> Array:
        return jnp.zeros((batch, self.width))

    @override
    @nn.compact
    def unroll(self, state: Array, inputs: Array, first: Array | None, run: Run) -> tuple[Array, Array]:
        input_kernel, input_bias = _create_gate_params(GRU_INPUT_LAYERS, inputs, self.width, GRU_INPUT_LAYERS)
        drives = apply_affine(inputs, input_kernel, input_bias)
        recurrent_kernel, recurrent_bias = _create_gate_params(GRU_RECURRENT_LAYERS, state, self.width, ("hn",))
        candidate_bias = recurrent_bias[-self.width :]

        def update_hidden(hidden: Array, drive: Array, apply_kernel: Callable[[Array], Array]) -> Array:
            reset_drive, update_drive, candidate_drive = jnp.split(drive, 3, -1)
            reset_recurrent, update_recurrent, candidate_recurrent = jnp.split(apply_kernel(hidden), 3, -1)
            update_gate = nn.sigmoid(update_drive + update_recurrent)
            retained = update_gate * hidden
            candidate_weight = 1 - update_gate
            reset_gate = nn.sigmoid(reset_drive + reset_recurrent)
            candidate = jnp.tanh(candidate_drive + reset_gate * (candidate_recurrent + candidate_bias))
            return retained + candidate_weight * candidate

        run_with_kernel = bind_recurrent_kernel(run, recurrent_kernel)
        hidden = run_with_kernel(update_hidden, state, drives, first)
        return hidden, hidden


class LSTM(Recurrence):
    """A long short-term memory, equivalent to `flax.linen.LSTMCell`.

    The state is the pair `(cell, hidden)`, each `[B, width]`, and the output is `hidden`. The input's matrix products
    are computed for a whole sequence at once, outside the loop over time.

    Attributes:
        width: The number of hidden units.
    """

    @override
    def initial_state(self, batch: int) -> LSTMState:
        return jnp.zeros((batch, self.width)), jnp.zeros((batch, self.width))

    @override
    @nn.compact
    def unroll(self, state: LSTMState, inputs: Array, first: Array | None, run: Run) -> tuple[LSTMState, Array]:
        _, hidden = state
        input_kernel, _ = _create_gate_params(LSTM_INPUT_LAYERS, inputs, self.width, ())
        recurrent_kernel, bias = _create_gate_params(LSTM_RECURRENT_LAYERS, hidden, self.width, LSTM_RECURRENT_LAYERS)
        drives = apply_affine(inputs, input_kernel, bias)

        def update_state(state: LSTMState, drive: Array, apply_kernel: Callable[[Array], Array]) -> LSTMState:
            cell, hidden = state
            input_logit, forget_logit, candidate, output_logit = jnp.split(drive + apply_kernel(hidden), 4, -1)
            cell = nn.sigmoid(forget_logit) * cell + nn.sigmoid(input_logit) * jnp.tanh(candidate)
            return cell, nn.sigmoid(output_logit) * jnp.tanh(cell)

        run_with_kernel = bind_recurrent_kernel(run, recurrent_kernel)
        cell, hidden = run_with_kernel(update_state, state, drives, first)
        return (cell, hidden), hidden


class Cell(Memory):
    """An adapter that turns any Flax RNN cell into a `Memory`. `gemjax.agents.register_cell` creates subclasses of it.

    The initial carry is sampled with a fixed key, so it is the same in every environment and every episode.

    Attributes:
        width: The argument of `make`.
        make: A function from the width to the cell. A subclass must define it, as a static method.
    """

    make: ClassVar[Callable[[int], nn.RNNCellBase]]

    @override
    @classmethod
    def code(cls) -> Definition:
        return cls.make

    @override
    def setup(self) -> None:
        self.cell = type(self).make(self.width)

    @override
    def initial_state(self, batch: int) -> PyTree:
        def repeat_leaf(leaf: Array) -> Array:
            # Flax creates a float32 carry even when 64-bit precision is enabled, so cast to the default float type.
            dtype = float if leaf.dtype.kind == "f" else leaf.dtype
            return leaf.astype(dtype).repeat(batch, 0)

        carry = self.cell.initialize_carry(jax.random.key(0), (1, self.width))
        return jax.tree.map(repeat_leaf, carry)

    @override
    def step(self, state: PyTree, inputs: Array) -> tuple[PyTree, Array]:
        return self.cell(state, inputs)
