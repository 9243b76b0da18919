# Tunes the GRU's learning settings on foraging, with GEM's step budget. Add `agent.kind=mlp` for the MLP.
base:
  extends: foraging
  agent: {kind: gru}
  train: {normalise: true}
  eval: {episodes: 300}
method: tpe
trials: 32
seed: 100
seeds: 2
metric: {name: return, goal: maximize}
halving: {rungs: 3, factor: 2}
parameters:
  train.lr: {min: 1e-3, max: 3e-2, distribution: log_uniform_values}
  train.entropy: {min: 1e-4, max: 3e-2, distribution: log_uniform_values}
  train.gae_lambda: {min: 0.5, max: 1}
  train.gamma: {min: 0.8, max: 1}
  train.clip: {min: 0.1, max: 0.5}
  train.value_weight: {min: 0.1, max: 5, distribution: log_uniform_values}
