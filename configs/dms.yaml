# Standard delayed match-to-sample (DMS), with the default GEM.
task:
  id: DMS-gemjax
agent:
  kind: gem
train:
  steps: 819_200
  normalise: false
  lr: 0.007
  lr_halving: 300_000
  entropy: 0.005
  gamma: 0.97
  gae_lambda: 0.85
  clip: 0.3
  value_weight: 1
