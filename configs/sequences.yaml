# Next-symbol prediction with GEM's prediction templates, on words that are new in each episode.
task:
  id: Sequences-gemjax
agent:
  kind: gem
  templates: {enabled: true}
  location: {slots: 3, units: 8}
  timeline: {enabled: false}
  sgm: {enabled: false}
  curiosity: {enabled: false}
train:
  steps: 512_000
  normalise: false
  stagger: true
  lr: 0.01
  lr_halving: 250_000
  entropy: 0.003
  # An action affects only its own reward.
  gamma: 0
  log_every: 51_200
