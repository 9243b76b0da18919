seed: 0                             # Seed of the first member.
seeds: 1                            # Independent members that train together, seeded `seed`, `seed` + 1, ...
devices: 1                          # Devices to use; `auto` takes the most that divide the work evenly. CPU cores count as devices.
task:                               # Delayed match-to-sample with a moving gaze.
  id: DMS-gemjax                    # Any id registered with gymnax. `gemjax list tasks` prints them.
  sample_steps: 4                   # Steps for which the sample shows.
  delay_min: 2                      # Shortest blank delay, in steps.
  delay_max: 10                     # Longest blank delay, in steps. Each trial draws its delay uniformly.
  target_steps: 8                   # Steps for which the targets show before the trial times out.
  rule: colour                      # Which features the right target shares with the sample.
  colour_features: 8                # Number of colour features in a stimulus.
  shape_features: 8                 # Number of shape features in a stimulus.
  screen: 3                         # Width and height of the screen, in gaze positions. Odd.
  recentre: false                   # Move the gaze to the centre as the targets appear, so that it cannot serve as a memory.
  reward_correct: 1.0               # Reward for the right key.
  reward_error: 0.0                 # Reward for the wrong key or a time-out.
agent:                              # GEM: generative embodied memory.
  kind: gem                         # `gem`, `gru`, `lstm`, `mlp` (no memory), or a kind that a plugin registers.
  width: 32                         # Units in each hidden layer.
  location:                         # The location layer. Without it there is one slot, and the controller reads the periphery directly.
    enabled: true                   # Whether the agent has this part.
    units: 32                       # Units in the location RNN.
    slots: 6                        # Places in the place code; each has a slot in the content layer.
    sharpness: 6.0                  # Gain on the place logits.
    history: 0.1                    # Gain on the last location and action. When it is low, one view tends to be one place, however it was reached.
  content:                          # The content layer. Without it the controller reads the fovea directly, and there is no curiosity.
    enabled: true                   # Whether the agent has this part.
    groups: 4                       # Groups of features in a slot.
    classes: 4                      # Mutually exclusive features in a group.
    competition: true               # Whether features in a group inhibit each other (softmax) or are independent (sigmoid).
    decay_time: 300.0               # Steps in which stored logits fall by a factor e; null for no decay.
    refresh: 0.1                    # Greatest rate at which looking at an emptied place restores its slot; null for none.
    attention: true                 # Learned gates on input features, on writing and on reading.
    similarity: true                # Whether the similarity of each pair of slots is read out.
  timeline:                         # The Laplace-transform record of recent events.
    enabled: true                   # Whether the agent has this part.
    cells: 8                        # Time cells for each channel.
    order: 4                        # The order k of Post's inverse. Higher is sharper.
    channels: 2                     # Channels for what is sensed, beside the one that marks the episode's start.
    tau_min: 1.0                    # Peak time of the first cell, in steps.
    tau_max: 22.0                   # Peak time of the last cell, in steps; null follows the task's longest episode.
    associations: false             # Learn which event follows which, and give the controller the predicted present and future.
    association_time: 10000.0       # Steps in which an association fades by a factor e.
  sgm:                              # The stochastic generative model. Without it there is no deliberation and no replay.
    enabled: true                   # Whether the agent has this part.
    stochastic: true                # Whether a generative cycle draws a sample or takes the mean.
    fovea_weight: 0.1               # Weight of the loss on the predicted fovea.
    belief_weight: 2.0              # Weight of the divergence between the belief before looking and after.
    remapping_weight: 3.0           # Weight of the loss that moves a view to a free place when it contradicts the one it is at.
    transition_weight: 3.0          # Weight of the loss on the predicted periphery, presence and ending.
    reward_weight: 3.0              # Weight of the loss on the predicted reward.
  curiosity:                        # A bonus for reducing ambiguity.
    enabled: true                   # Whether the agent has this part.
    weight: 0.6                     # Bonus for taking a slot from ignorance to certainty, in units of the value scale.
    anneal_steps: 200000.0          # Environment step at which the bonus has fallen, linearly, to zero.
  deliberation:                     # Querying the generative model before acting. Discrete actions only.
    enabled: true                   # Whether the agent has this part.
    cycles: 7                       # Most generative cycles for one action.
    depth: 1                        # Imagined steps in a cycle.
    trace: true                     # Whether a candidate's trace is the running mean of its advantages or only the latest.
    threshold: 0.25                 # Trace at which deliberation stops, in units of the value scale; null always uses every cycle.
    habit: 0.6                      # Normalised entropy of the actor below which it acts without deliberating; null always deliberates.
    gain: 5.0                       # Factor by which the traces add to the actor's logits.
    distillation: 0.1               # Weight of the loss that moves the deliberated policy into the actor.
  replay:                           # Learning from remembered and imagined steps.
    enabled: true                   # Whether the agent has this part.
    capacity: 1                     # Rollouts that are remembered.
    updates: 4                      # Minibatches of remembered rollouts after each fresh one.
    stride: 8                       # The critic trains on a step imagined from one state in this many.
    weight: 0.1                     # Weight of the critic's loss on imagined steps.
train:                              # PPO and its schedule.
  steps: 196608                     # Environment steps for each member, rounded up to whole rollouts.
  num_envs: 32                      # Environments for each member. A multiple of `minibatches`.
  rollout: 32                       # Steps of each environment between updates; gradients reach this far back.
  epochs: 2                         # Passes over each rollout.
  minibatches: 4                    # Gradient steps in each pass.
  lr: 0.005                         # Adam's learning rate.
  lr_halving: 100000.0              # The rate is `lr / (1 + (step / lr_halving)^2)`; null keeps it constant.
  weight_decay: 0.0                 # Decoupled weight decay, as in AdamW.
  gamma: 0.99                       # Discount.
  gae_lambda: 0.9                   # The lambda of generalised advantage estimation.
  clip: 0.2                         # How far PPO's probability ratio may move from 1.
  entropy: 0.005                    # Weight of the entropy bonus.
  value_weight: 0.5                 # Weight of the critic's loss.
  max_grad_norm: 0.5                # Gradients are clipped to this global norm.
  normalise: false                  # Whether observations are normalised by their running mean and deviation.
  stagger: false                    # Start the environments at evenly spread points of an episode. For long episodes of equal length.
  log_every: 16384                  # Environment steps between lines of `metrics.jsonl`, rounded up to whole rollouts.
  checkpoint_every: 1000000         # Environment steps between checkpoints, rounded up to whole rollouts. The last step is always saved.
  keep_checkpoints: 3               # How many of the latest checkpoints are kept, beside the best.
  init_from: null                   # A run folder whose latest weights and normaliser start this run. All else starts afresh.
eval:                               # Evaluation during training, on a random stream of its own.
  every: null                       # Environment steps between evaluations, rounded up to whole rollouts; null for none.
  episodes: 1000                    # Episodes for each member.
  metric: return                    # The score that picks the best checkpoint and is compared with `target`.
  target: null                      # Stop once every member's evaluation reaches this score; null trains to the end.
log:                                # Copies of the log. `metrics.jsonl` is complete without them.
  wandb: off                        # Weights & Biases. Only `online` uses the network.
  project: gemjax                   # The W&B project.
  tensorboard: false                # Write TensorBoard events into the run folder.
