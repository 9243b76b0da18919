# Tunes the GRU's learning settings on DMS. Add `agent.kind=lstm` for the LSTM.
# The ranges are those of `tune_gem`, but the GRU needs far more steps before the points differ.
base:
  extends: dms
  agent: {kind: gru}
  train: {steps: 6_291_456, lr_halving: null, log_every: 131_072, checkpoint_every: 1e7}
method: tpe
trials: 32
seed: 100
seeds: 2
metric: {name: accuracy, goal: maximize, target: 0.95}
halving: {rungs: 3, factor: 2}
parameters:
  train.lr: {min: 1e-3, max: 3e-2, distribution: log_uniform_values}
  train.entropy: {min: 1e-4, max: 3e-2, distribution: log_uniform_values}
  train.gae_lambda: {min: 0.5, max: 1}
  train.gamma: {min: 0.9, max: 1}
  train.clip: {min: 0.1, max: 0.5}
  train.value_weight: {min: 0.1, max: 5, distribution: log_uniform_values}
