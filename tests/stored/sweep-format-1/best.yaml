seed: 0                             # Seed of the first member.
seeds: 2                            # Independent members that train together, seeded `seed`, `seed` + 1, ...
devices: 1                          # Devices to use; `auto` takes the most that divide the work evenly. CPU cores count as devices.
task:                               # Delayed match-to-sample with a moving gaze.
  id: DMS-gemjax                    # Any id registered with gymnax. `gemjax list tasks` prints them.
  sample_steps: 4                   # Steps for which the sample shows.
  delay_min: 2                      # Shortest blank delay, in steps.
  delay_max: 5                      # Longest blank delay, in steps. Each trial draws its delay uniformly.
  target_steps: 8                   # Steps for which the targets show before the trial times out.
  rule: colour                      # Which features the right target shares with the sample.
  colour_features: 8                # Number of colour features in a stimulus.
  shape_features: 8                 # Number of shape features in a stimulus.
  screen: 3                         # Width and height of the screen, in gaze positions. Odd.
  recentre: false                   # Move the gaze to the centre as the targets appear, so that it cannot serve as a memory.
  reward_correct: 1.0               # Reward for the right key.
  reward_error: 0.0                 # Reward for the wrong key or a time-out.
agent:                              # The agent.
  kind: mlp                         # `gem`, `gru`, `lstm`, `mlp` (no memory), or a kind that a plugin registers.
  width: 4                          # Units in each hidden layer.
train:                              # PPO and its schedule.
  steps: 64                         # Environment steps for each member, rounded up to whole rollouts.
  num_envs: 2                       # Environments for each member. A multiple of `minibatches`.
  rollout: 8                        # Steps of each environment between updates; gradients reach this far back.
  epochs: 2                         # Passes over each rollout.
  minibatches: 1                    # Gradient steps in each pass.
  lr: 0.003507                      # Adam's learning rate.
  lr_halving: 300000.0              # The rate is `lr / (1 + (step / lr_halving)^2)`; null keeps it constant.
  weight_decay: 0.0                 # Decoupled weight decay, as in AdamW.
  gamma: 0.99                       # Discount.
  gae_lambda: 0.9                   # The lambda of generalised advantage estimation.
  clip: 0.2                         # How far PPO's probability ratio may move from 1.
  entropy: 0.005                    # Weight of the entropy bonus.
  value_weight: 0.5                 # Weight of the critic's loss.
  max_grad_norm: 0.5                # Gradients are clipped to this global norm.
  normalise: false                  # Whether observations are normalised by their running mean and deviation.
  stagger: false                    # Start the environments at evenly spread points of an episode. For long episodes of equal length.
  log_every: 32                     # Environment steps between lines of `metrics.jsonl`, rounded up to whole rollouts.
  checkpoint_every: 1000000         # Environment steps between checkpoints, rounded up to whole rollouts. The last step is always saved.
  keep_checkpoints: 1               # How many of the latest checkpoints are kept, beside the best.
  init_from: null                   # A run folder whose latest weights and normaliser start this run. All else starts afresh.
eval:                               # Evaluation during training, on a random stream of its own.
  every: null                       # Environment steps between evaluations, rounded up to whole rollouts; null for none.
  episodes: 20                      # Episodes for each member.
  metric: return                    # The score that picks the best checkpoint and is compared with `target`.
  target: null                      # Stop once every member's evaluation reaches this score; null trains to the end.
log:                                # Copies of the log. `metrics.jsonl` is complete without them.
  wandb: off                        # Weights & Biases. Only `online` uses the network.
  project: gemjax                   # The W&B project.
  tensorboard: false                # Write TensorBoard events into the run folder.
