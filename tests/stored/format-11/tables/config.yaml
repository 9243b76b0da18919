seed: 0                             # Random seed of the first member.
seeds: 1                            # Number of independent members that train together. Their seeds are consecutive, starting at `seed`.
devices: 1                          # Number of devices, where CPU cores count as devices. `auto` uses the largest number that divides the work evenly.
task:                               # A gymnax environment: the arguments of its constructor, then the fields of its `EnvParams`.
  id: CartPole-v1                   # An id registered with gymnax, `gymnasium/` followed by a Gymnasium id, or `SUITE/ID` for a task of a benchmark suite. `gemjax list tasks` and `gemjax list SUITE` print the ids.
  max_steps_in_episode: 500
  gravity: 9.8
  masscart: 1.0
  masspole: 0.1
  total_mass: 1.1
  length: 0.5
  polemass_length: 0.05
  force_mag: 10.0
  tau: 0.02
  theta_threshold_radians: 0.20943951023931953
  x_threshold: 2.4
agent:                              # The agent: GEM (Generative Embodied Memory).
  kind: gem                         # The kind of agent: `gem`, `gru`, `lstm`, `s5`, `lru`, `attention`, `mingru`, `deltanet`, `mlp` (no memory), or one from a plugin.
  width: 4                          # Number of units in each hidden layer.
  image_input: null                 # Derived: false. Whether an image in the observation is normalised as a whole, and stays uint8 if the task gives it so. If false, its pixels are ordinary features. Null means true if the task has an image of at least 16 rows and columns.
  vision:                           # A convolutional encoder for each image in the observation. Without it, the images are flattened.
    enabled: null                   # Derived: false. Whether the agent has the encoder. Null enables it if the task has an image and `agent.image_input` is true. True also encodes a fovea or an observation that is a smaller grid.
    channels: null                  # Derived: 8. Number of channels in the first convolutional layer. Each further layer doubles it. Null means 16 if the task has an image other than a fovea, and otherwise 8.
    features: null                  # Derived: 16. Number of features that the encoder outputs for each image. Null means 64 if the task has an image other than a fovea, and otherwise 16.
  scale_felt: null                  # Derived: true. Whether the values that `agent.motivation` assigns to outcomes determine the value scale and are divided by it. Null means true.
  location:                         # The location layer. Without it, the agent has one slot and the controller reads the periphery directly.
    enabled: null                   # Derived: false. Whether the agent has this part. Null enables it if the task suits it.
    units: 32                       # Number of units in the location RNN.
    slots: 6                        # Number of places in the place code. The content layer has one slot for each place.
    sharpness: 6.0                  # Factor on the place logits before their softmax. Higher values bring the place code closer to one-hot.
    history: null                   # Gain on the previous location and action; a low gain tends to map a view to one place, whatever the path to it. Null removes both inputs, and the content layer's gates then read the time from the timeline.
  content:                          # The content layer. Without it, the controller reads the fovea directly and the agent has no curiosity.
    enabled: null                   # Derived: false. Whether the agent has this part. Null enables it if the task suits it.
    groups: 4                       # Number of feature groups in each slot.
    classes: 4                      # Number of mutually exclusive features in each group.
    competition: true               # Whether the features in a group inhibit each other (softmax). If false, they are independent (sigmoid).
    decay_time: 20.0                # Time constant, in steps, of the exponential decay of stored logits. Null disables decay.
    refresh: 0.1                    # Maximum rate at which a decayed slot recovers while the agent looks at its now empty place. Null disables it.
    attention: true                 # Whether the layer has learned gates on its input features, on writing and on reading.
    similarity: true                # Whether the layer outputs the cosine similarity of each pair of slots.
  timeline:                         # The timeline: a Laplace-transform record of recent events, read out as time cells.
    enabled: true                   # Whether the agent has this part. Null enables it if the task suits it.
    cells: 8                        # Number of time cells in each channel.
    order: 4                        # The order k of Post's inverse Laplace transform. Higher orders give more sharply tuned time cells.
    channels: 2                     # Number of channels for sensed events. One additional channel marks the start of the episode.
    tau_min: 1.0                    # Time after an event at which the first time cell peaks, in steps.
    tau_max: null                   # Derived: 500.0. Time after an event at which the last time cell peaks, in steps. Null uses the task's maximum episode length.
    noise: null                     # Standard deviation of the noise on each time cell when it is read. Null disables the noise.
    associations: false             # Whether the timeline learns which events follow which, and outputs its predictions of the present and future.
    association_time: 10000.0       # Time constant, in steps, of the exponential decay of those associations.
  space:                            # The cognitive map, which tracks the agent's position and remembers where it was rewarded.
    enabled: null                   # Derived: false. Whether the agent has the cognitive map. Null enables it if the task has the senses of `Foraging-gemjax`.
    cells: instead                  # Whether the location layer uses grid, place, border and object-vector cells in addition to its RNN (`beside`), in place of its RNN (`instead`), or not at all (`off`).
    extent: 4.0                     # Radius of the area that the place cells cover, in strides. It is also the smallest grid spacing.
    phases: null                    # Number of grid cells along each axis of a grid module. Null means 3, the minimum that distinguishes a position from its mirror image.
    landmarks: true                 # Whether landmark sightings correct the position estimate.
    drift: 0.1                      # Standard deviation of the odometry noise that the agent assumes, as a fraction of the distance moved.
    blur: 0.15                      # Standard deviation of the error that the agent assumes in a landmark's position, in strides.
    goals: 4                        # Number of rewarded sites that the agent can remember.
    graph:                          # The graph of visited places. Without it, the agent knows only the straight line to each goal.
      enabled: true                 # Whether the agent has this part.
      nodes: 48                     # Maximum number of nodes in an episode.
      spacing: 1.0                  # Distance from the nearest visible node at which a new node is added, in strides.
      rounds: 2                     # Rounds of message passing on each step. With 0, the graph only distinguishes visited from unvisited areas.
      bonus: 0.08                   # Bonus for adding a node while the agent still has room to remember a goal, in units of the value scale.
  motivation:                       # Motivation: drives, effort, novelty and goals, for tasks whose observations include raw outcomes.
    enabled: null                   # Derived: false. Whether the agent computes the value of outcomes itself and ignores the task's reward. Null enables this if the task has drives.
    floor: 0.5                      # Lower limit on each drive when an outcome's value is computed.
    effort: 0.1                     # Effort discount: an outcome's value is divided by 1 plus this factor times the effort spent.
    curiosity: 0.5                  # Value that is added to a completely novel cue.
    habituation: 0.6                # Fraction of its novelty that a cue loses each time a pursuit of it ends.
    rate: 0.1                       # Learning rate for the outcomes that cues predict, and for the probability that each option is offered.
    prior: 0.0                      # Confidence that a new cue predicts no outcome. With 1, a new cue is learned at `rate`; with 0, its first outcome is learned in one step.
    aversion_rate: 0.5              # Learning rate for the aversion to an outcome that occurs together with an aversive outcome.
    damping: 0.8                    # Fraction by which acetylcholine at a stimulus onset is reduced while the agent pursues a gated goal.
    disappointment: 0.2             # The agent abandons a goal when the sum of its dopamine dips exceeds this value.
    patience: 40.0                  # The agent abandons a gated goal when the effort spent on it exceeds this value.
    curious_patience: 40.0          # Effort limit that replaces `patience` for a goal whose cue is still novel.
    predictor:                      # The predictor of when a reward is due.
      action: true                  # Whether the prediction depends on the previous action.
      timeline: true                # Whether the prediction depends on the time since the last stimulus onset.
      rate: 0.2                     # Learning rate of the predictor. It is updated once for each reward.
    gate:                           # The goal gate, which chooses among options that come into view one at a time. Without it, any cue is the goal.
      enabled: null                 # Derived: false. Whether an option must pass the gate to become the goal. Null enables the gate if the task offers a choice.
      hold: true                    # Whether the aspiration level, which an option must reach, includes the best option so far and the expected gain from unseen options. If false, it is `threshold` alone.
      threshold: 0.1                # Minimum aspiration level while at least `hurry` steps remain.
      tolerance: 0.02               # Amount by which an option's value may be below the aspiration level and still become the goal.
      hurry: 24.0                   # When fewer than this many steps remain, the aspiration level decreases in proportion to the remaining steps.
      exploration: 0.01             # The actor's reward for each new option that it brings into view while it has no goal.
      habit: 0.3                    # Factor on the habit policy's log probabilities before they are added to the goal-driven actor's logits.
  templates:                        # Prediction templates, which learn to predict events in the fovea. They are reset after each episode.
    enabled: null                   # Derived: false. Whether the agent has prediction templates. Null enables them if the task has a gaze and one discrete action for each feature of the fovea.
    pool: 32                        # Number of prediction agents in each level.
    window: 2                       # Number of recent steps that a prediction agent takes as input.
    levels: 1                       # Number of levels. Each level receives the events that the level below it cannot predict.
    detection: 0.5                  # Detection threshold: a feature above this value counts as an event.
    anticipation: 0.5               # Fraction by which the detection threshold is lowered for an event that is fully expected.
    threshold: 0.55                 # Fraction of a new prediction agent's input weight that must be active for it to fire.
    gain: 0.1                       # Fraction by which a correct prediction increases the weight of an active connection.
    loss: 0.7                       # Amount that a correct prediction subtracts from the weight of an inactive connection.
    suppression: 1.5                # Amount that a prediction agent loses from the weight of a connection that it shares with a winning agent.
    rate: 0.4                       # Weight of the latest prediction in the moving average of a prediction agent's success.
  sgm:                              # The stochastic generative model (SGM). Deliberation and replay require it.
    enabled: null                   # Derived: false. Whether the agent has this part. Null enables it if the task suits it.
    stochastic: false               # Whether a generative cycle samples an outcome. If false, it uses the mean.
    fovea_weight: 1.0               # Weight of the loss on the predicted fovea.
    image_weight: 100.0             # Weight of the loss on the predicted image. It applies only if `agent.vision` encodes a fovea or a small grid.
    belief_weight: 0.0              # Weight of the divergence between the beliefs about a place before and after the agent looks at it.
    remapping_weight: 0.3           # Weight of the loss that moves a view to a free slot when it contradicts the content of its current slot.
    transition_weight: 3.0          # Weight of the loss on the predicted periphery, presence of an item, and end of the episode.
    reward_weight: 3.0              # Weight of the loss on the predicted reward.
  curiosity:                        # Curiosity: a bonus for reducing the ambiguity of a belief. It requires the content layer.
    enabled: null                   # Derived: false. Whether the agent has this part. Null enables it if the part that it requires is enabled.
    weight: 0.6                     # Bonus for reducing a slot's ambiguity from 1 (no information) to 0 (certain), in units of the value scale.
    anneal_steps: 1000000.0         # Number of environment steps over which the bonus decreases linearly to zero.
  deliberation:                     # Deliberation: simulating candidate actions before acting. It requires the SGM and discrete actions.
    enabled: null                   # Derived: false. Whether the agent has this part. Null enables it if the part that it requires is enabled.
    cycles: 7                       # Maximum number of generative cycles for one decision.
    depth: 1                        # Number of imagined steps in each generative cycle.
    trace: true                     # Whether a candidate action's trace is the running mean of its advantages. If false, it is the latest one.
    threshold: 0.25                 # Deliberation stops when a trace reaches this value, in units of the value scale. Null runs every cycle.
    habit: 0.6                      # The agent skips deliberation when the actor's normalised entropy is below this value. Null never skips it.
    gain: 25.0                      # Factor on the traces before they are added to the actor's logits.
    distillation: 0.1               # Weight of the loss that trains the actor to match the policy after deliberation.
  replay:                           # Replay: training on stored rollouts and on imagined steps. It requires the SGM.
    enabled: false                  # Whether the agent has this part. Null enables it if the part that it requires is enabled.
    capacity: 12                    # Number of rollouts in the replay buffer.
    bits: null                      # Bits for each float in the replay buffer. Null means 8, which rounds by at most 0.2% of a feature's range.
    updates: 4                      # Number of minibatches from the replay buffer that are trained on after each new rollout.
    stride: 8                       # The critic trains on a step imagined from every n-th state, where n is this value.
    weight: 0.1                     # Weight of the critic's loss on imagined steps.
  relations:                        # Relations: learned comparisons of slots, associated with feedback. Requires the content and location layers.
    enabled: null                   # Derived: false. Whether the agent has this part. Null enables it if the task suits it.
    heads: 4                        # Number of learned ways in which two slots can differ.
    channels: null                  # Number of learned features of the periphery to use as feedback. Null uses the senses that no other part reads.
    part: null                      # Name of one observation entry to use as feedback, such as `lamps`. It takes precedence over `channels`.
  episodic:                         # Episodic memory: a buffer of the most recent percepts, addressed by the step on which they were seen.
    enabled: null                   # Derived: true. Whether the agent has this part. Null enables it if the task suits it.
    span: 6                         # Number of steps in the buffer. Null covers the task's longest episode, up to 512 steps.
    heads: 2                        # Number of read heads. Each head reads the buffer once per step.
    channels: 16                    # Maximum number of features stored for each step. A larger fovea is projected to this size.
  tallies:                          # Tallies: how often each symbol has occurred in the episode, addressed by the symbols in view.
    enabled: null                   # Derived: false. Whether the agent has this part. Null enables it if the task suits it.
    most: 31                        # Maximum count. A tally stops increasing at this value.
  action_slots:                     # Action slots: one slot for each discrete action, which stores the action's outcome in this episode.
    enabled: null                   # Derived: true. Whether the agent has this part. Null enables it if the task suits it.
    channels: 16                    # Maximum number of features stored for each outcome. A larger outcome is projected to this size.
    links: true                     # Whether an action's outcome also affects the logits of neighbouring actions. It is ignored above 256 actions.
  practice:                         # Practice: training environments with a uniform actor, so that deliberation learns to choose actions alone.
    enabled: null                   # Derived: false. Whether the agent has this part. Null enables it if the task suits it.
    share: 0.125                    # Fraction of the training environments that are used for practice. Logged scores exclude their episodes.
  gru:                              # A sequence memory, used as a faculty of GEM.
    enabled: null                   # Derived: true. Whether the agent has this part. Null enables it if the task suits it.
    width: 4                        # Number of units in the memory.
train:                              # Training: PPO's hyperparameters, and the schedule of logs and checkpoints.
  steps: 960                        # Number of environment steps to train each member for, rounded up to whole rollouts.
  num_envs: 4                       # Number of parallel environments for each member. It must be a multiple of `minibatches`.
  rollout: 8                        # Number of steps in each environment between updates. It is also the length of backpropagation through time.
  epochs: 2                         # Number of passes over each rollout.
  minibatches: 2                    # Number of minibatches, and so of gradient steps, in each epoch.
  lr: 0.004                         # Adam's learning rate.
  lr_halving: 1000000.0             # Environment step at which the learning rate has halved, following `lr / (1 + (step / lr_halving)^2)`. Null keeps the rate constant.
  lr_end: null                      # Environment step at which the learning rate reaches zero, after falling linearly. It must be at least `train.steps`. Null disables this decay.
  weight_decay: 0.0                 # Coefficient of decoupled weight decay, as in AdamW.
  gamma: 0.98                       # Discount factor for future rewards.
  gae_lambda: 0.9                   # The lambda of generalised advantage estimation (GAE).
  clip: 0.2                         # PPO's clipping range: the probability ratio is clipped to within this distance of 1.
  entropy: 0.01                     # Weight of the entropy bonus.
  value_weight: 2.0                 # Weight of the critic's loss.
  max_grad_norm: 0.5                # Maximum global norm of the gradient. Larger gradients are scaled down to it.
  normalise: null                   # Derived: true. Whether observations are normalised by their running mean and standard deviation. Null normalises them unless the task has a gaze.
  products: float32                 # Precision of the operands of matrix products in dense layers. With `float32`, a GPU uses TF32 and a TPU uses bfloat16.
  stagger: true                     # Whether the environments start at evenly spaced steps of an episode. Use it for long episodes of equal length.
  log_every: 65536                  # Number of environment steps between lines of `metrics.jsonl`, rounded up to whole rollouts.
  checkpoint_every: 1000000         # Number of environment steps between checkpoints, rounded up to whole rollouts. The last step is always saved.
  checkpoint_minutes: 3.0           # A temporary checkpoint is saved after this many minutes without a checkpoint. The next checkpoint replaces it.
  keep_checkpoints: 3               # Number of most recent checkpoints to keep, in addition to the best one.
  init_from: null                   # Directory of a run whose latest parameters and normaliser initialise this run. No other state is copied.
curriculum:                         # The curriculum moves task parameters linearly from `start` to their `task` values, which evaluation uses.
  start: {}                         # Initial values of traced task parameters, such as `curriculum.start.delay_max=10`. Null removes an entry.
  steps: 500000.0                   # Number of environment steps that the curriculum takes if it never pauses.
  follows: schedule                 # With `schedule`, the curriculum always advances. With `accuracy` or `return`, it pauses while that score over the last few rollouts is below `threshold`.
  threshold: 0.8                    # Minimum accuracy or return at which the curriculum advances. It is ignored if `follows` is `schedule`.
eval:                               # Evaluation during training. It uses its own random keys.
  every: null                       # Number of environment steps between evaluations, rounded up to whole rollouts. Null disables evaluation.
  episodes: 1000                    # Number of episodes for each member in each evaluation.
  metric: return                    # The score that selects the best checkpoint and is compared with `target`. `discounted_return` discounts by `train.gamma`, and needs `every`.
  target: null                      # Training stops when every member's evaluation reaches this score. Null trains for all of `train.steps`.
log:                                # Additional destinations for the training log. `metrics.jsonl` is complete without them.
  wandb: off                        # Logging mode for Weights & Biases. Data is uploaded only with `online`.
  project: gemjax                   # Name of the Weights & Biases project.
  tensorboard: false                # Whether to write TensorBoard event files to the run directory.
