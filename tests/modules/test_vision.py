"""The image encoder and decoder."""

import math

import jax
import numpy as np
import pytest

from gemjax.modules.vision import Decoder, Encoder

FEATURE_COUNT = 16


@pytest.fixture(scope="module", params=[(12, 12, 3), (7, 10, 1), (40, 40, 3)], ids=["square", "padded", "large"])
def image_shape(request):
    return request.param


@pytest.fixture(scope="module")
def features(image_shape):
    """The encoder's outputs for a blank image and a white image."""
    images = np.float32([[0], [1]]).repeat(math.prod(image_shape), axis=1)
    outputs, _ = jax.jit(Encoder(image_shape, 8, FEATURE_COUNT).init_with_output)(jax.random.key(0), images)
    return {"blank": np.asarray(outputs)[0], "white": np.asarray(outputs)[1]}


def test_blank_image_encodes_to_zeros(features):
    assert not features["blank"].any()


def test_features_have_unit_mean_square(features):
    assert (features["white"] ** 2).mean() == pytest.approx(1, abs=0.01)


def test_decoder_returns_flat_image(image_shape):
    inputs = np.zeros((2, FEATURE_COUNT), np.float32)
    images, _ = jax.eval_shape(Decoder(image_shape, 8).init_with_output, jax.random.key(0), inputs)
    assert images.shape == (2, math.prod(image_shape))
