# Tunes GEM's learning settings on DMS, with runs that end before it has finished learning.
base:
  extends: dms
  train: {steps: 49_152}
method: tpe
trials: 32
seed: 100
seeds: 2
metric: {name: accuracy, goal: maximize, target: 0.95}
parameters:
  train.lr: {min: 1e-3, max: 3e-2, distribution: log_uniform_values}
  train.entropy: {min: 1e-4, max: 3e-2, distribution: log_uniform_values}
  train.gae_lambda: {min: 0.5, max: 1}
  train.gamma: {min: 0.9, max: 1}
  train.clip: {min: 0.1, max: 0.5}
  train.value_weight: {min: 0.1, max: 5, distribution: log_uniform_values}
