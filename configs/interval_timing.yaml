# Interval timing: classify the time between two pulses as short or long, at any `task.scale`.
extends: memory_chain
task:
  id: IntervalTiming-gemjax
agent:
  timeline: {cells: 12, order: 8}
