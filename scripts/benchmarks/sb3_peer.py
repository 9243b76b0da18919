"""Print the steps/s of sb3-contrib's RecurrentPPO on a POPGym task, with the width and schedule of gemjax's GRU.

`scripts.experiments.gymnasium_tasks` runs this file in a virtual environment that has sb3-contrib. The actor and the
critic share one LSTM, which is RecurrentPPO's fastest configuration.
"""

import argparse
import importlib
import time

import gymnasium as gym
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv

ENV_COUNT = 128
ROLLOUT_STEPS = 32
STEPS_PER_UPDATE = ENV_COUNT * ROLLOUT_STEPS
MINIBATCH_COUNT = 4
EPOCH_COUNT = 2
WIDTH = 64
TIMED_UPDATE_COUNT = 6


def main() -> None:
    """Train for one untimed update, and then time the following updates."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env_id", help="the Gymnasium id of a POPGym task")
    args = parser.parse_args()
    importlib.import_module("popgym")  # registers its tasks with Gymnasium

    def create_env() -> gym.Env:
        return gym.wrappers.FlattenObservation(gym.make(args.env_id, disable_env_checker=True))

    model = RecurrentPPO(
        "MlpLstmPolicy",
        DummyVecEnv([create_env] * ENV_COUNT),
        n_steps=ROLLOUT_STEPS,
        batch_size=STEPS_PER_UPDATE // MINIBATCH_COUNT,
        n_epochs=EPOCH_COUNT,
        policy_kwargs={
            "lstm_hidden_size": WIDTH,
            "net_arch": [WIDTH],
            "shared_lstm": True,
            "enable_critic_lstm": False,
        },
        device="cpu",
        seed=0,
    )
    model.learn(STEPS_PER_UPDATE)
    timed_step_count = TIMED_UPDATE_COUNT * STEPS_PER_UPDATE
    start_time = time.monotonic()
    model.learn(timed_step_count, reset_num_timesteps=False)
    print(timed_step_count / (time.monotonic() - start_time))


if __name__ == "__main__":
    main()
