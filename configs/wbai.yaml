# The WBAI match-to-sample protocol on feature vectors: a hidden rule, two tutor trials and six scored trials.
extends: general
task:
  rule: hidden
  colours: 3
  shapes: 6
  screen: 5
  saccades: jump
  sample_steps: 7
  delay_min: 7
  delay_max: 7
  target_steps: 16
  feedback_steps: 4
  tutor_trials: 2
  trials: 6
  reward_error: -1
train:
  steps: 1_000_000
