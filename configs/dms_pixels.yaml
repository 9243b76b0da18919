# DMS on images of coloured shapes. Evaluate with `task.first_shape=6` to test on unseen shapes.
extends: dms
task: {pixels: true, colours: 8, shapes: 6}
agent:
  vision: {enabled: true}
  # A higher `image_weight` makes the agent depend on shape, which lowers its accuracy on unseen shapes.
  sgm: {image_weight: 30}
  # A low capacity, because stored images make checkpoints large.
  replay: {capacity: 4}
train:
  steps: 409_600
  lr: 0.004
  weight_decay: 0.1
