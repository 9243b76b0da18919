# Change detection in which a cue during the delay may mark the item that will be probed.
extends: change_detection
task:
  id: RetroCue-gemjax
  early_cost: 0.2
  time_cost: 0.01
