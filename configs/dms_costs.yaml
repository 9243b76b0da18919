# DMS for measuring response times: sensory noise, and costs for errors, early keys, time and broken fixation.
extends: dms
task: {early_cost: 0.2, time_cost: 0.005, fixation_cost: 0.05, reward_error: -1, sensory_noise: 0.3}
train:
  steps: 1_228_800
  lr_halving: 500_000
  # Near 1, so discounting adds little to `task.time_cost`.
  gamma: 0.99
