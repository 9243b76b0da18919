"""GEM's prediction of the image in the fovea. The experiment `image_prediction` checks that it is learned."""

import jax
import jax.numpy as jnp
import pytest
from flax.traverse_util import flatten_dict
from helpers import SMALL_OVERRIDES

import gemjax
from gemjax.tasks.adapters.factory import create_task
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.initialisation import create_empty_agent_state, initialise_params
from gemjax.training.shard import Shard

IMAGE_SIZE = 6 * 6 * 3

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def results():
    """The image loss's gradient on random images, and the activity `predicted_image`."""
    agent_overrides = ["agent.deliberation.enabled=false", "agent.replay.enabled=false"]
    config = gemjax.load_config("dms_pixels", SMALL_OVERRIDES, agent_overrides, "task.resolution=6", "devices=1")
    task = create_task(config.task)

    def compute_results(key):
        keys = jax.random.split(key, config.train.num_envs)
        runner = AgentRunner.from_config(config, task, {}, create_empty_agent_state(config, task.spec, jnp.int32(0)))
        runner, outputs = initialise_params(runner, runner.reset_environments(keys).percept, keys, Shard())
        percept = outputs.zero_segment.percept
        percept = percept.replace(observation=jax.random.uniform(key, percept.observation.shape))
        segment = outputs.zero_segment.replace(percept=percept)

        def compute_image_loss(params):
            unrolled = runner.agent.apply({"params": params}, outputs.memory, segment, keys, method="unroll")
            return unrolled.losses["image"].mean()

        gradient = jax.grad(compute_image_loss)(runner.agent_state.params)
        return {"gradient": gradient, "predicted_image": outputs.decision.activity["predicted_image"]}

    return jax.device_get(jax.jit(compute_results)(jax.random.key(0)))


def test_image_loss_trains_every_layer_of_image_decoder(results):
    gradients = flatten_dict(results["gradient"], sep="/")
    has_gradient = {name: gradient.any() for name, gradient in gradients.items() if "painter" in name}
    assert has_gradient
    assert all(has_gradient.values()), has_gradient


def test_activity_has_predicted_image(results):
    assert results["predicted_image"].shape == (8, IMAGE_SIZE)
