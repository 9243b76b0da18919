# DMS with stimuli of two parts, each at its own gaze position.
extends: dms
task: {parts: 2}
