# DMS with delays of 50 to 100 steps, trained with a curriculum that starts at 2 to 10.
extends: dms
task: {delay_min: 50, delay_max: 100}
curriculum:
  start: {delay_min: 2, delay_max: 10}
  follows: accuracy
  steps: 300_000
