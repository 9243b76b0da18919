"""gemjax's built-in tasks, and the adapters for gymnax and Gymnasium environments.

Importing this package starts jax and registers the built-in tasks with gymnax, so that `gymnax.make` can build them.
"""

from gemjax.runtime import backend

# This must precede `import gymnax`, which starts the jax backend and so fixes the number of CPU devices.
backend.configure_jax()

import gymnax  # noqa: E402

from gemjax.tasks.adapters.gymnax0 import register_gymnax0  # noqa: E402
from gemjax.tasks.adapters.text_encoding import encode_text  # noqa: E402
from gemjax.tasks.conditioning import Conditioning  # noqa: E402
from gemjax.tasks.dms import DMS  # noqa: E402
from gemjax.tasks.foraging.env import Foraging  # noqa: E402
from gemjax.tasks.maze import ChoiceMaze  # noqa: E402
from gemjax.tasks.paradigms import BUILT_IN_PARADIGMS, register_paradigm  # noqa: E402
from gemjax.tasks.recall import RECALL_TASKS  # noqa: E402
from gemjax.tasks.routes import Routes  # noqa: E402
from gemjax.tasks.sequences import Sequences  # noqa: E402
from gemjax.tasks.timing import IntervalTiming  # noqa: E402

__all__ = ["encode_text", "register_gymnax0", "register_paradigm"]

_SINGLE_TASKS = (ChoiceMaze, Conditioning, DMS, Foraging, IntervalTiming, Routes, Sequences)
for _env_class in (*_SINGLE_TASKS, *BUILT_IN_PARADIGMS, *RECALL_TASKS):
    gymnax.register(_env_class.name, _env_class)
