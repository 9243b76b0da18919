# DMS with a distractor that appears at the gaze position during the delay.
extends: dms
task: {distractors: 1}
agent:
  # The distractor and the sample look alike, so `history` is needed to give them different place codes.
  location: {history: 0.7}
