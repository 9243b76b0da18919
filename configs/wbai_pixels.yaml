# The WBAI match-to-sample protocol on images, at a resolution low enough to train on a CPU.
extends: wbai
task: {pixels: true, transform: true, periphery_resolution: 1}
agent:
  vision: {enabled: true}
  sgm: {fovea_weight: 0.1, image_weight: 30}
