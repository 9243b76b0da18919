"""The controller: an actor and a critic that share one hidden layer."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from gemjax.modules.distributions import Categorical, Distribution, Gaussian
from gemjax.modules.layers import Dense, Features
from gemjax.runtime.types import ParamTree, PyTree

OUTPUT_KERNEL_INITIAL_STD = 0.01
INITIAL_LOG_STD = -0.5


class Controller(nn.Module):
    """An actor and a critic that read one shared ReLU layer. Their outputs are initialised near zero.

    Attributes:
        action_size: The length A of an action vector.
        discrete: If true, the policy is categorical. If false, it is a diagonal Gaussian whose standard deviation is
            learned and does not depend on the input.
        width: The number of hidden units.
    """

    action_size: int
    discrete: bool = True
    width: int = 64

    @nn.compact
    def __call__(self, features: Array | Features) -> tuple[Distribution, Array]:
        """Compute the policy and the value.

        Args:
            features: An array `[..., n]`, or named blocks of features with the same leading axes.

        Returns:
            The policy over actions `[..., A]`, and the value `[...]`.
        """
        hidden_layer = Dense(self.width, kernel_init=nn.initializers.orthogonal(math.sqrt(2)), name="hidden")
        output_init = nn.initializers.normal(OUTPUT_KERNEL_INITIAL_STD)
        output_layer = Dense(1 + self.action_size, kernel_init=output_init, name="outputs")
        outputs = output_layer(nn.relu(hidden_layer(features)))
        critic_output, actor_output = jnp.split(outputs, [1], -1)
        value = critic_output[..., 0]
        if self.discrete:
            return Categorical(actor_output), value
        log_std = self.param("log_std", nn.initializers.constant(INITIAL_LOG_STD), (self.action_size,))
        return Gaussian(actor_output, jnp.broadcast_to(log_std, actor_output.shape)), value


def scale_critic_params(params: ParamTree, factor: Array) -> ParamTree:
    """Multiply the value that every `Controller` in a module computes by `factor`, leaving its policy unchanged.

    A controller is recognised by the names of its params: `hidden`, `outputs` and optionally `log_std`.

    Args:
        params: The params of a module that may contain controllers.
        factor: The scalar by which values are multiplied.

    Returns:
        A copy of `params` in which each critic's output kernel and bias are scaled.
    """

    def is_controller(node: PyTree) -> bool:
        return isinstance(node, dict) and node.keys() - {"log_std"} == {"hidden", "outputs"}

    def scale_critic(node: PyTree) -> PyTree:
        if not is_controller(node):
            return node
        # Column 0 of the output layer is the critic.
        outputs = {name: jnp.asarray(array).at[..., 0].multiply(factor) for name, array in node["outputs"].items()}
        return node | {"outputs": outputs}

    return jax.tree.map(scale_critic, params, is_leaf=is_controller)
