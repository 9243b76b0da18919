# The revaluation task: the reward on one of two routes changes. Evaluate with `task.probe=true`.
extends: general
task:
  id: Routes-gemjax
train:
  steps: 400_000
