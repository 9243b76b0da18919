# Serial recognition: a subject-like GEM reports whether a colour was in a list.
extends: change_detection
task:
  id: SerialRecognition-gemjax
  early_cost: 0.2
  time_cost: 0.01
