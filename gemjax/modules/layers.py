"""Dense and normalisation layers that use the trainer's compiler hints, and named blocks of features."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.runtime.xla_hints import add_barrier, apply_affine, broadcast_vector, concatenate_arrays


class Features(struct.PyTreeNode):
    """Named blocks of features.

    A `Dense` layer stores one kernel for each name, so its params do not depend on the order of the blocks.

    Attributes:
        blocks: An array `[..., n]` for each name. The leading axes are the same for all blocks.
    """

    blocks: dict[str, Array]

    @functools.cached_property
    def concatenated(self) -> Array:
        """The blocks concatenated along the last axis, in sorted order of their names."""
        return concatenate_arrays([self.blocks[name] for name in sorted(self.blocks)])


def create_fixed_projection(size: int, max_size: int) -> np.ndarray:
    """Create a constant matrix that reduces a vector to at most `max_size` features.

    Args:
        size: The number of input features.
        max_size: The maximum number of output features.

    Returns:
        The identity if `size <= max_size`. Otherwise a Gaussian matrix `[size, max_size]` that preserves the variance
        of a feature.
    """
    if size <= max_size:
        return np.eye(size, dtype=np.float32)
    # NumPy never changes the stream of RandomState, so a stored run always gets the matrix that it was trained with.
    matrix = np.random.RandomState(0).normal(size=(size, max_size))
    return (matrix / np.sqrt(size)).astype(np.float32)


class Dense(nn.Module):
    """An equivalent of `flax.linen.Dense` that also accepts `Features` and uses the trainer's compiler hints.

    Attributes:
        features: The number of output features.
        use_bias: Whether to add a learned bias.
        kernel_init: The initialiser of the kernel.
    """

    features: int
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init

    @nn.compact
    def __call__(self, inputs: Array | Features) -> Array:
        """Compute `inputs @ kernel + bias`.

        Args:
            inputs: An array `[..., n]`, or named blocks. For blocks, the param `kernel` is a dict with the same names.

        Returns:
            The outputs, `[..., features]`.
        """
        if isinstance(inputs, Features):
            block_sizes = {name: inputs.blocks[name].shape[-1] for name in sorted(inputs.blocks)}
            kernel_blocks = self.param("kernel", self._initialise_kernel_blocks, block_sizes)
            inputs = inputs.concatenated
            kernel = jnp.concatenate([kernel_blocks[name] for name in block_sizes])
        else:
            kernel = self.param("kernel", self.kernel_init, (inputs.shape[-1], self.features))
        bias_shape = (self.features,)
        bias = self.param("bias", nn.initializers.zeros, bias_shape) if self.use_bias else jnp.zeros(bias_shape)
        return apply_affine(inputs, kernel, bias)

    @nn.nowrap
    def _initialise_kernel_blocks(self, key: PRNGKey, block_sizes: dict[str, int]) -> dict[str, Array]:
        """Return one kernel split by rows, so that the initialiser sees the fan-in of the concatenated features."""
        block_ends = np.cumsum(list(block_sizes.values()))
        kernel = self.kernel_init(key, (block_ends[-1], self.features))
        return dict(zip(block_sizes, jnp.split(kernel, block_ends[:-1]), strict=True))


class LayerNorm(nn.Module):
    """An equivalent of `flax.linen.LayerNorm` that uses the trainer's compiler hints."""

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        """Standardise the last axis, then apply a learned scale and bias.

        Args:
            inputs: The features, `[..., n]`.

        Returns:
            The normalised features, `[..., n]`.
        """
        leading_shape = inputs.shape[:-1]
        param_shape = inputs.shape[-1:]
        scale = broadcast_vector(self.param("scale", nn.initializers.ones, param_shape), leading_shape)
        bias = broadcast_vector(self.param("bias", nn.initializers.zeros, param_shape), leading_shape)
        standardised = add_barrier(jax.nn.standardize(add_barrier(inputs), epsilon=1e-6))
        return standardised * scale + bias
