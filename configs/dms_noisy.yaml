# DMS with Gaussian noise on the fovea, at half the features' standard deviation.
extends: dms
task: {sensory_noise: 0.5}
