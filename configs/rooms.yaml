# Foraging in four rooms, where walls often block the straight line to a goal.
extends: foraging
task: {arena: rooms, size: 1.2}
agent:
  space:
    graph: {nodes: 64, spacing: 1.3}
