# Change detection with a subject-like GEM, which has noisy memory. The other paradigms extend this preset.
extends: general
task:
  id: ChangeDetection-gemjax
  early_cost: 0.2
  time_cost: 0.01
agent:
  items: {enabled: true}
  timeline: {noise: 0.2, channels: 4, tau_max: 64}
  # These are disabled because they would store the colours without noise.
  location: {enabled: false}
  content: {enabled: false}
  sgm: {enabled: false}
train:
  steps: 1_024_000
  stagger: false
  lr_halving: 400_000
  entropy: 0.003
  log_barrier: 0
  # No discounting, so the only cost of waiting is `task.time_cost`.
  gamma: 1
  gae_lambda: 0.8
