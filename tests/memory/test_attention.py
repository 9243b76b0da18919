"""Sliding-window attention, compared with Flax's dot-product attention."""

import flax.linen as nn
import jax
import numpy as np

from gemjax.memory.attention import AttentionWindow, WindowAttention

HEAD_COUNT = 2
WINDOW = 3


def compute_reference_attention(params, input_sequence):
    """Return the outputs `[T, B, H]` of attention with explicit keys and values, masked to the window."""
    inputs = input_sequence.swapaxes(0, 1)
    batch_size, step_count, _ = inputs.shape
    query = inputs @ params["query"]["kernel"] + params["query"]["bias"]
    query = query.reshape(batch_size, step_count, HEAD_COUNT, -1)
    key = np.einsum("btw,hdw->bthd", inputs, params["key"])
    value = np.einsum("btw,hdw->bthd", inputs, params["value"])
    lag = np.arange(step_count)[:, None] - np.arange(step_count)
    lag_bias = params["position"][:, lag.clip(0, WINDOW)]
    window_mask = (lag >= 0) & (lag <= WINDOW)
    head_outputs = np.asarray(jax.jit(nn.dot_product_attention)(query, key, value, lag_bias, window_mask))
    outputs = head_outputs.reshape(inputs.shape) @ params["output"]["kernel"] + params["output"]["bias"]
    return outputs.swapaxes(0, 1)


def test_window_attention_matches_masked_dot_product_attention(input_sequence, no_resets, perturb_params):
    _, batch_size, width = input_sequence.shape
    layer = WindowAttention(HEAD_COUNT)
    empty_window = AttentionWindow(np.zeros((batch_size, WINDOW, width)), np.zeros((batch_size, WINDOW), bool))
    variables = perturb_params(jax.jit(layer.init)(jax.random.key(0), empty_window, input_sequence, no_resets))
    _, outputs = jax.jit(layer.apply)(variables, empty_window, input_sequence, no_resets)
    np.testing.assert_allclose(outputs, compute_reference_attention(variables["params"], input_sequence), atol=1e-5)
