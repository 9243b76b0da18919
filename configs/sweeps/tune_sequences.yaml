# Tunes the GRU's learning settings on the sequence task, with GEM's step budget.
base:
  extends: sequences
  agent: {kind: gru}
  eval: {episodes: 200}
method: tpe
trials: 32
seed: 100
seeds: 2
metric: {name: accuracy, goal: maximize}
parameters:
  train.lr: {min: 1e-3, max: 3e-2, distribution: log_uniform_values}
  train.entropy: {min: 1e-4, max: 0.1, distribution: log_uniform_values}
  train.gamma: {min: 0, max: 0.9}
  train.clip: {min: 0.1, max: 0.5}
  train.value_weight: {min: 0.1, max: 5, distribution: log_uniform_values}
