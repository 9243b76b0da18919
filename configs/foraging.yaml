# Foraging for hidden food in an open box, with GEM's cognitive map.
task:
  id: Foraging-gemjax
agent:
  kind: gem
  space:
    enabled: true
    graph: {spacing: 1.0, bonus: 0.08}
  location: {slots: 4}
  content: {similarity: false}
  timeline: {cells: 4}
  sgm: {enabled: false}
  curiosity: {enabled: false}
train:
  steps: 2_048_000
  normalise: false
  stagger: true
  lr: 5e-3
  lr_halving: 1e6
  entropy: 0.005
  gamma: 0.95
  gae_lambda: 0.85
  value_weight: 2
  log_every: 102_400
