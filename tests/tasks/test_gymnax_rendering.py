"""gymnax's own rendering, in a process that has imported gemjax's tasks."""

import gymnax
import jax
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

import gemjax.tasks  # noqa: F401 (the import is under test)


def test_gymnax_environment_renders_matplotlib_figure():
    env, params = gymnax.make("Pong-misc")
    _, state = env.reset(jax.random.key(0), params)
    image = env.render(state, params)
    assert isinstance(image.figure, Figure)
    plt.close(image.figure)
