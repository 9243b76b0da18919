# The 2-back task: a subject-like GEM reports whether each colour equals the one two items earlier.
extends: change_detection
task:
  id: NBack-gemjax
  early_cost: 0.2
  time_cost: 0.01
