# Temporal bisection: a subject-like GEM classifies intervals from three ranges as short or long.
extends: change_detection
task:
  id: Bisection-gemjax
  early_cost: 0.2
  time_cost: 0.01
