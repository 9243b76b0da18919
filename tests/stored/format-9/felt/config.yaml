seed: 0                             # Seed of the first member.
seeds: 1                            # Independent members that train together, seeded `seed`, `seed` + 1, ...
devices: 1                          # Devices to use; `auto` takes the most that divide the work evenly. CPU cores count as devices.
task:                               # Find hidden food in a continuous arena. Lengths are in metres.
  id: Foraging-gemjax               # Any id registered with gymnax, or `gymnasium/` and a Gymnasium id. `gemjax list tasks` prints them.
  arena: box                        # `box`, `rooms`, or a GeoJSON file.
  embeddings: null                  # A CSV file with a row of features for each `place`, which the fovea senses there.
  coordinates: auto                 # Whether the arena's file is a flat drawing or in longitude and latitude.
  size: 1.0                         # The arena is scaled so that its longer side has this length.
  body: 0.025                       # The agent's radius.
  mode: forage                      # A water maze has one site, which never depletes, and the agent is put at a random start after each find.
  sites: 4                          # Food sites, placed anew in each episode.
  kinds: 4                          # Kinds of food, dealt to the sites in turn. The fovea tells them apart.
  site_radius: 0.3                  # Within this distance, a site is sensed and its food is eaten.
  regrow: 1                         # Steps until an eaten site has food again.
  drives: true                      # Give drives, raw outcomes and effort. One kind of food is wanted in each episode, and meals pay their worth.
  satiation: 0.01                   # With drives, what a meal takes from its drive.
  hunger_time: 8.0                  # With drives, the time constant, in steps, of their return.
  steps: 6                          # Steps in an episode.
  speed: 0.1                        # The length of a stride: one move.
  sight: 0.3                        # How far walls and landmarks are sensed.
  motor_noise: 0.1                  # Deviation of a move along each axis, in strides.
  odometry_noise: 0.1               # Deviation of the sensed move along each axis, as a share of its length.
  sight_noise: 0.1                  # Deviation of the landmarks' sensed offsets along each axis, in strides.
agent:                              # GEM: generative embodied memory.
  kind: gem                         # `gem`, `gru`, `lstm`, `s5`, `lru`, `attention`, `mlp` (no memory), or a kind that a plugin registers.
  width: 4                          # Units in each hidden layer.
  vision:                           # A convolutional encoder for a fovea, or a whole observation, of rows, columns and channels.
    enabled: false                  # Whether the agent has it; null, if a gaze sees an image. Otherwise an image is flattened.
    channels: 8                     # Channels of the first layer. Each later one has twice as many.
    features: 16                    # Features that it gives the agent.
  scale_felt: null                  # Here true. Whether the value scale follows and divides motivation's own values of outcomes. Null takes true.
  location:                         # The location layer. Without it there is one slot, and the controller reads the periphery directly.
    enabled: true                   # Whether the agent has this part; null gives it where the task suits it.
    units: 4                        # Units in the location RNN.
    slots: 2                        # Places in the place code; each has a slot in the content layer.
    sharpness: 6.0                  # Gain on the place logits.
    history: 0.1                    # Gain on the last location and action. When it is low, one view tends to be one place, however it was reached. With null it always is, and the content layer's gates read the time from the timeline.
  content:                          # The content layer. Without it the controller reads the fovea directly, and there is no curiosity.
    enabled: true                   # Whether the agent has this part; null gives it where the task suits it.
    groups: 4                       # Groups of features in a slot.
    classes: 4                      # Mutually exclusive features in a group.
    competition: true               # Whether features in a group inhibit each other (softmax) or are independent (sigmoid).
    decay_time: 300.0               # Steps in which stored logits fall by a factor e; null for no decay.
    refresh: 0.1                    # Greatest rate at which looking at an emptied place restores its slot; null for none.
    attention: true                 # Learned gates on input features, on writing and on reading.
    similarity: false               # Whether the similarity of each pair of slots is read out.
  timeline:                         # The Laplace-transform record of recent events.
    enabled: true                   # Whether the agent has this part; null gives it where the task suits it.
    cells: 4                        # Time cells for each channel.
    order: 4                        # The order k of Post's inverse. Higher is sharper.
    channels: 2                     # Channels for what is sensed, beside the one that marks the episode's start.
    tau_min: 1.0                    # Peak time of the first cell, in steps.
    tau_max: null                   # Here 6.0. Peak time of the last cell, in steps; null follows the task's longest episode.
    noise: null                     # Deviation of the noise on each cell as it is read; null for none.
    associations: false             # Learn which event follows which, and give the controller the predicted present and future.
    association_time: 10000.0       # Steps in which an association fades by a factor e.
  space:                            # The cognitive map, for tasks with the senses of `Foraging-gemjax`.
    enabled: false                  # Whether the agent tracks its position and remembers where rewards were; null, if the task has those senses.
    cells: instead                  # Whether grid, place, border and object-vector cells stand beside the location RNN, or instead of it.
    extent: 4.0                     # Radius, in strides, over which those place cells are spread. It is also the smallest grid spacing.
    phases: null                    # Grid cells along each axis of a module; null takes 3, the fewest that tell a place from its mirror image.
    landmarks: true                 # Whether landmarks correct the position.
    drift: 0.1                      # The odometry noise that the agent assumes, as a share of a move.
    blur: 0.15                      # The error that it assumes in a landmark's position, in strides.
    goals: 4                        # Rewarded sites that are remembered.
    graph:                          # The graph of places. Without it the agent knows only the straight line to each goal.
      enabled: true                 # Whether the agent has this part.
      nodes: 32                     # Most nodes in an episode.
      spacing: 1.3                  # Strides from the nearest node in sight at which a new one grows.
      rounds: 2                     # Rounds of message passing on each step; with 0 the graph only tells new ground from old.
      bonus: 0.04                   # Reward for growing a node while a goal's mark is still unused, in units of the value scale.
  motivation:                       # Drives, effort, novelty and goals, for tasks that give raw outcomes.
    enabled: true                   # Whether the agent values outcomes itself, and never reads the task's reward; null, if the task has drives.
    floor: 0.5                      # A lower drive counts as this.
    effort: 0.1                     # A value is divided by 1 plus this times the effort.
    curiosity: 0.5                  # The value of a novel cue.
    habituation: 0.6                # The share of its interest that a cue loses each time it is followed to its end.
    rate: 0.1                       # The learning rate of what cues lead to, and of which options to expect.
    prior: 0.0                      # Trust that a new cue leads nowhere. At 1 it is learned at `rate`; at 0 its first outcome is believed.
    aversion_rate: 0.5              # The rate at which an outcome takes on an aversive one that comes with it.
    damping: 0.8                    # The share of acetylcholine that is lost at an onset while a gated goal is held.
    disappointment: 0.2             # A goal is given up once its summed dips pass this.
    patience: 20.0                  # Or, if it is gated, once its effort passes this.
    curious_patience: 8.0           # The same for a goal whose cue is still novel.
    predictor:                      # The predictor of when a reward is due.
      action: true                  # Whether it sees the last action.
      timeline: true                # Whether it sees the time since the last onset.
      rate: 0.2                     # Its learning rate, for each reward.
    gate:                           # Choosing among options that come into view one at a time.
      enabled: false                # Whether a goal must pass the gate; null, if the task offers a choice. Otherwise any cue is the goal.
      hold: true                    # Whether an option is compared with a held best alternative and with hopes, or with `threshold` alone.
      threshold: 0.1                # The least value that is engaged while there is time.
      tolerance: 0.02               # How far an option may fall short of the aspiration.
      hurry: 24.0                   # With fewer steps left than this, the aspiration falls in proportion.
      exploration: 0.01             # The actor's reward for each new option that it brings into view while no goal is engaged.
      habit: 0.3                    # Factor by which the habit's log probabilities add to the goal-driven actor's logits.
  templates:                        # Prediction templates, which watch the fovea and start afresh in each episode.
    enabled: false                  # Whether the agent has them; null, if the task has an action for each feature of a named fovea.
    pool: 32                        # Prediction agents in each level.
    window: 2                       # Steps that an agent looks back.
    levels: 1                       # Levels, each watching what the one below cannot predict.
    detection: 0.5                  # A feature above this is an event.
    anticipation: 0.5               # The share by which full expectation lowers that.
    threshold: 0.55                 # The share of its input weight that must be active for a new agent to fire.
    gain: 0.1                       # The share by which a success strengthens an active connection.
    loss: 0.7                       # What a success takes from an inactive one.
    suppression: 1.5                # What a loser gives up of a shared one.
    rate: 0.4                       # The weight of the latest prediction in an agent's success rate.
  sgm:                              # The stochastic generative model. Without it there is no deliberation and no replay.
    enabled: true                   # Whether the agent has this part; null gives it where the task suits it.
    stochastic: true                # Whether a generative cycle draws a sample or takes the mean.
    fovea_weight: 0.1               # Weight of the loss on the predicted fovea.
    image_weight: 100.0             # With vision, the weight of the loss on the predicted image.
    belief_weight: 2.0              # Weight of the divergence between the belief before looking and after.
    remapping_weight: 3.0           # Weight of the loss that moves a view to a free place when it contradicts the one it is at.
    transition_weight: 3.0          # Weight of the loss on the predicted periphery, presence and ending.
    reward_weight: 3.0              # Weight of the loss on the predicted reward.
  curiosity:                        # A bonus for reducing ambiguity. It needs the content layer.
    enabled: false                  # Whether the agent has this part; null gives it to any agent that has the part that it needs.
    weight: 0.6                     # Bonus for taking a slot from ignorance to certainty, in units of the value scale.
    anneal_steps: 200000.0          # Environment step at which the bonus has fallen, linearly, to zero.
  deliberation:                     # Querying the generative model before acting. It needs the SGM, and discrete actions.
    enabled: null                   # Here true. Whether the agent has this part; null gives it to any agent that has the part that it needs.
    cycles: 7                       # Most generative cycles for one action.
    depth: 1                        # Imagined steps in a cycle.
    trace: true                     # Whether a candidate's trace is the running mean of its advantages or only the latest.
    threshold: 0.25                 # Trace at which deliberation stops, in units of the value scale; null always uses every cycle.
    habit: 0.6                      # Normalised entropy of the actor below which it acts without deliberating; null always deliberates.
    gain: 5.0                       # Factor by which the traces add to the actor's logits.
    distillation: 0.1               # Weight of the loss that moves the deliberated policy into the actor.
  replay:                           # Learning from remembered and imagined steps. It needs the SGM.
    enabled: null                   # Here true. Whether the agent has this part; null gives it to any agent that has the part that it needs.
    capacity: 2                     # Rollouts that are remembered.
    bits: null                      # Here 8. Bits for each real number in them. Null takes 8, which rounds by at most 0.2% of a feature's range.
    updates: 4                      # Minibatches of remembered rollouts after each fresh one.
    stride: 8                       # The critic trains on a step imagined from one state in this many.
    weight: 0.1                     # Weight of the critic's loss on imagined steps.
train:                              # PPO and its schedule.
  steps: 960                        # Environment steps for each member, rounded up to whole rollouts.
  num_envs: 4                       # Environments for each member. A multiple of `minibatches`.
  rollout: 8                        # Steps of each environment between updates; gradients reach this far back.
  epochs: 2                         # Passes over each rollout.
  minibatches: 2                    # Gradient steps in each pass.
  lr: 0.005                         # Adam's learning rate.
  lr_halving: 500000.0              # The rate is `lr / (1 + (step / lr_halving)^2)`; null keeps it constant.
  weight_decay: 0.0                 # Decoupled weight decay, as in AdamW.
  gamma: 0.98                       # Discount.
  gae_lambda: 0.9                   # The lambda of generalised advantage estimation.
  clip: 0.2                         # How far PPO's probability ratio may move from 1.
  entropy: 0.02                     # Weight of the entropy bonus.
  value_weight: 2.0                 # Weight of the critic's loss.
  max_grad_norm: 0.5                # Gradients are clipped to this global norm.
  normalise: false                  # Whether observations are normalised by their running mean and deviation; null, unless the task names a fovea.
  products: float32                 # What dense layers round their factors to. A GPU takes float32 as TF32, and a TPU as bfloat16.
  stagger: true                     # Start the environments at evenly spread points of an episode. For long episodes of equal length.
  log_every: 102400                 # Environment steps between lines of `metrics.jsonl`, rounded up to whole rollouts.
  checkpoint_every: 1000000         # Environment steps between checkpoints, rounded up to whole rollouts. The last step is always saved.
  checkpoint_minutes: 3.0           # Minutes without a checkpoint after which a temporary one is saved. The next checkpoint replaces it.
  keep_checkpoints: 3               # How many of the latest checkpoints are kept, beside the best.
  init_from: null                   # A run folder whose latest weights and normaliser start this run. All else starts afresh.
curriculum:                         # Training moves the task's parameters in a line from `start` to their own values. Evaluation uses the latter.
  start: {}                         # First values of traced task parameters, such as `curriculum.start.delay_max=10`; null drops one.
  steps: 500000.0                   # Environment steps that the whole way takes, if it never waits.
  follows: schedule                 # With a score, it moves on only while the last few rollouts reach `threshold`.
  threshold: 0.8                    # That score.
eval:                               # Evaluation during training, on a random stream of its own.
  every: null                       # Environment steps between evaluations, rounded up to whole rollouts; null for none.
  episodes: 1000                    # Episodes for each member.
  metric: return                    # The score that picks the best checkpoint and is compared with `target`.
  target: null                      # Stop once every member's evaluation reaches this score; null trains to the end.
log:                                # Copies of the log. `metrics.jsonl` is complete without them.
  wandb: off                        # Weights & Biases. Only `online` uses the network.
  project: gemjax                   # The W&B project.
  tensorboard: false                # Write TensorBoard events into the run folder.
