# Ablations of GEM on DMS: each point changes one part. The seeds differ from those used for tuning.
base:
  extends: dms
  train: {steps: 245_760}
seed: 20
seeds: 10
metric: {name: accuracy, goal: maximize, target: 0.95}
parameters:
  agent:
    values:
      - kind: gem
      - location.enabled: false
      - content.enabled: false
      - content.similarity: false
      - content.competition: false
      - content.attention: false
      - content.decay_time: null
      - content.refresh: null
      - timeline.enabled: false
      - sgm.enabled: false
      - sgm.stochastic: false
      - curiosity.enabled: false
      - deliberation.enabled: false
      - replay.enabled: false
      - timeline.associations: true
