# One GEM config for any task, with faculties selected to suit it: `gemjax train general task.id=ID`.
task:
  id: DMS-gemjax
agent:
  kind: gem
  # A switch that is null is set from the task's observation and actions.
  # For tasks with a gaze:
  # With `history`, a changed view gets a new place code, so it never overwrites a slot.
  location: {enabled: null, history: null}
  # Slots decay between trials, so the agent has a reason to look at each new trial's stimuli.
  content: {enabled: null, decay_time: 20}
  relations: {enabled: null}
  # The agent discovers a hidden rule only while the curiosity bonus rewards looking at every item.
  curiosity: {anneal_steps: 1e6}
  sgm:
    enabled: null
    # With `belief_weight: 0`, sampled outcomes would be far noisier than the task's.
    stochastic: false
    # Any feature may be relevant. With the default weights, the encoder keeps only the most predictable ones.
    fovea_weight: 1
    belief_weight: 0
    remapping_weight: 0.3
  # `gain` is high enough for deliberation to select actions without the actor.
  deliberation: {gain: 25}
  practice: {enabled: null}
  replay: {enabled: false}
  # For tasks without a gaze:
  gru: {enabled: null, width: 32}
  episodic: {enabled: null}
  tallies: {enabled: null}
  action_slots: {enabled: null}
  # For tasks that have the senses these faculties read:
  space: {enabled: null, graph: {spacing: 1.0, bonus: 0.08}}
  motivation: {enabled: null, gate: {enabled: null}, patience: 40, curious_patience: 40}
  templates: {enabled: null}
train:
  steps: 2_000_000
  normalise: null
  stagger: true
  lr: 0.004
  lr_halving: 1.5e6
  # A compromise: DMS with a hidden rule needs a short horizon, and CartPole needs a long one.
  gamma: 0.98
  gae_lambda: 0.8
  value_weight: 2
  # Without these two, the policy settles on the first behaviour that is rewarded.
  temperature: null
  log_barrier: 0.0001
  log_every: 65_536
