# Standard DMS, sized for an accelerator: 32 members with 2,048 environments each.
extends: dms
seeds: 32
agent:
  curiosity: {anneal_steps: 3_200_000}
  # Each stored rollout adds 7 MB to each member's checkpoint.
  replay: {capacity: 1}
train:
  steps: 6_553_600
  num_envs: 2048
  products: bfloat16
  lr_halving: 4_800_000
  log_every: 262_144
  checkpoint_every: 1e8
