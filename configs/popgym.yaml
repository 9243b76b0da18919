# POPGym tasks: `gemjax train popgym task.id=gymnasium/popgym-NAME --plugin popgym`.
extends: general
task:
  id: gymnasium/popgym-RepeatPreviousEasy-v0
eval:
  episodes: 500
# GEM uses the settings of `general`. Each baseline uses its best point from `gemjax sweep tune_popgym`.
kinds:
  gru: {train: {gamma: 0.99, lr: 0.007, value_weight: 0.5, gae_lambda: 0.7, entropy: 0.01, temperature: 0, log_barrier: 0}}
  s5: {train: {gamma: 0.99, lr: 0.007, value_weight: 10, gae_lambda: 0.7, entropy: 0.001, temperature: 0, log_barrier: 0}}
  attention: {train: {gamma: 0.99, lr: 0.002, value_weight: 10, gae_lambda: 0.7, entropy: 0.01, temperature: 0, log_barrier: 0}}
  mlp: {train: {gamma: 0.99, lr: 0.007, value_weight: 10, gae_lambda: 0.95, entropy: 0.01, temperature: 0, log_barrier: 0}}
