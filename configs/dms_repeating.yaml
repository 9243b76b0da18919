# DMS with a fixed set of four colours and four shapes, so that stimuli repeat across trials.
extends: dms
task: {colours: 4, shapes: 4}
