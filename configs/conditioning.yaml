# Pavlovian conditioning: each environment runs `task.protocol` once. Actions have no effect.
task:
  id: Conditioning-gemjax
agent:
  kind: gem
  width: 4
  motivation: {enabled: true, prior: 1, rate: 0.15}
  location: {enabled: false}
  content: {enabled: false}
  timeline: {enabled: false}
  sgm: {enabled: false}
train:
  # 64 environments x 81 trials x 7 steps: one episode in each environment.
  steps: 36_288
  num_envs: 64
  rollout: 7
  epochs: 1
  minibatches: 1
  normalise: false
  log_every: 4032
