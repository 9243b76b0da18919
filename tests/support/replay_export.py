"""Run an exported policy in a process that cannot import gemjax or the libraries that it is built on.

The argument is the exported file. Standard input is a JSON list of episodes, each a list of `[observation, reward]`.
Standard output is a JSON list of each episode's actions. An episode's seed is its index.
"""

import json
import sys
from pathlib import Path

BLOCKED_MODULE_NAMES = ("gemjax", "flax", "gymnax", "optax")


def main():
    sys.modules.update(dict.fromkeys(BLOCKED_MODULE_NAMES))  # an entry of None makes the import fail
    import jax
    import numpy as np

    exported = jax.export.deserialize(bytearray(Path(sys.argv[1]).read_bytes()))
    (_, state_type, observation_types, _), _ = exported.in_tree.unflatten(exported.in_avals)
    actions_by_episode = []
    for index, inputs in enumerate(json.load(sys.stdin)):
        state = np.zeros(state_type.shape, np.uint32)
        actions = []
        for observation_lists, reward in inputs:
            observation = jax.tree.map(
                lambda leaf_type, values: np.array(values, leaf_type.dtype), observation_types, observation_lists
            )
            action, state = exported.call(jax.random.key(index), state, observation, reward)
            actions.append(action.tolist())
        actions_by_episode.append(actions)
    json.dump(actions_by_episode, sys.stdout)


if __name__ == "__main__":
    main()
