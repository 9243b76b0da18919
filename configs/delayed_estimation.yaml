# Delayed estimation: a subject-like GEM reports one colour of a set, as an angle on the colour wheel.
extends: change_detection
task:
  id: DelayedEstimation-gemjax
  early_cost: 0.2
  time_cost: 0.01
