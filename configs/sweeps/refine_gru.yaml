# A grid over the GRU's learning rate and entropy weight on DMS.
# Each point has three full-length runs, because whether the GRU exceeds chance depends on the seed.
base:
  extends: dms
  agent: {kind: gru}
  train:
    steps: 6_291_456
    lr_halving: null
    gamma: 0.99
    gae_lambda: 0.9
    clip: 0.2
    value_weight: 0.5
    log_every: 131_072
    checkpoint_every: 1e7
seed: 100
seeds: 3
metric: {name: accuracy, goal: maximize, target: 0.95}
parameters:
  train.lr: {values: [0.002, 0.005]}
  train.entropy: {values: [0.001, 0.005]}
