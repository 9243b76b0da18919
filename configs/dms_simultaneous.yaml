# Simultaneous match-to-sample: the sample stays on the screen, and there is no delay.
extends: dms
task: {simultaneous: true, delay_min: 0, delay_max: 0}
