# The choice maze: GEM's motivation system chooses an arm, and the actor learns to walk to its end.
task:
  id: ChoiceMaze-gemjax
agent:
  kind: gem
  motivation:
    enabled: true
    gate: {enabled: true}
    # Above the 33 units of effort of a steep arm, so the agent reaches its end and learns its value.
    patience: 40
    curious_patience: 40
  location: {slots: 2, units: 16}
  content: {enabled: false}
  timeline: {enabled: false}
  sgm: {enabled: false}
train:
  steps: 1_024_000
  normalise: false
  lr: 5e-3
  lr_halving: 500_000
  # With a lower value, some seeds converge on always turning before they receive any reward.
  entropy: 0.04
  gamma: 0.97
  log_every: 51_200
