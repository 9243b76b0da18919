# The water maze: find a hidden platform, and then return to it from random start positions.
extends: foraging
task: {mode: water_maze}
agent:
  space: {goals: 1}
