# Starting settings for any gymnax environment: `gemjax train gymnax task.id=ID`.
task:
  id: CartPole-v1
agent:
  kind: gem
  location: {history: 1.0, slots: 4}
  timeline: {channels: 8, cells: 4}
  curiosity: {enabled: false}
  sgm: {transition_weight: 0.1, reward_weight: 0.3, belief_weight: 0.03, remapping_weight: 0}
  deliberation: {cycles: 3}
  replay: {enabled: false}
train:
  steps: 393_216
  num_envs: 64
  epochs: 4
  lr: 3e-3
  lr_halving: 130_000
  gae_lambda: 0.95
  entropy: 0.003
  stagger: true
  log_every: 32_768
kinds:
  gem:
    # In long episodes, value errors are small relative to the value scale and to GEM's other losses.
    train: {value_weight: 20}
