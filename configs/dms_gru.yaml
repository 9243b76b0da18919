# Standard DMS with the GRU baseline, using the best learning settings from `gemjax sweep tune_gru`.
extends: dms
agent:
  kind: gru
train:
  steps: 12_582_912
  lr: 0.0087
  lr_halving: null
  entropy: 0.001
  gamma: 0.974
  gae_lambda: 0.82
  clip: 0.126
  value_weight: 0.37
  log_every: 131_072
