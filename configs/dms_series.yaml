# DMS with six trials per episode, feedback and repeating stimuli, so that earlier trials interfere.
extends: dms_repeating
task: {trials: 6, feedback_steps: 2}
agent:
  # Slots decay between trials, so the agent has a reason to look at each new trial's stimuli.
  content: {decay_time: 15}
