# Compares eight sets of learning settings for each baseline, on three Easy POPGym tasks.
# They are a half-fraction factorial design of four settings with two levels each.
# Each run has a fifth of the steps of the `popgym` preset.
base:
  extends: popgym
  train: {steps: 400_000, lr_halving: 200_000, temperature: 0, log_barrier: 0}
seed: 100
seeds: 1
parameters:
  task.id:
    values:
      - gymnasium/popgym-RepeatPreviousEasy-v0
      - gymnasium/popgym-MultiarmedBanditEasy-v0
      - gymnasium/popgym-PositionOnlyCartPoleEasy-v0
  agent.kind:
    values: [attention, s5, gru, mlp]
  train:
    values:
      - {lr: 0.002, value_weight: 0.5, gae_lambda: 0.7, entropy: 0.001}
      - {lr: 0.002, value_weight: 0.5, gae_lambda: 0.95, entropy: 0.01}
      - {lr: 0.002, value_weight: 10, gae_lambda: 0.7, entropy: 0.01}
      - {lr: 0.002, value_weight: 10, gae_lambda: 0.95, entropy: 0.001}
      - {lr: 0.007, value_weight: 0.5, gae_lambda: 0.7, entropy: 0.01}
      - {lr: 0.007, value_weight: 0.5, gae_lambda: 0.95, entropy: 0.001}
      - {lr: 0.007, value_weight: 10, gae_lambda: 0.7, entropy: 0.001}
      - {lr: 0.007, value_weight: 10, gae_lambda: 0.95, entropy: 0.01}
