# DMS with two samples. The correct target has the colour of one of them.
extends: dms
task: {samples: 2}
