# The detour task: one of two routes becomes blocked. Evaluate with `task.probe=true`.
extends: revaluation
task: {change: detour}
