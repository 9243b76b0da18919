# wandb sweep docs/examples/wandb_sweep.yaml, then wandb agent SWEEP_ID on each machine.
# A trial is one W&B run. It logs the mean over its seeds, and keeps its run folder under runs/.
method: bayes
run_cap: 32
metric: {name: eval/accuracy, goal: maximize}
parameters:
  train.lr: {min: 0.001, max: 0.03, distribution: log_uniform_values}
  train.entropy: {min: 0.0001, max: 0.03, distribution: log_uniform_values}
  train.steps: {value: 49152}
  eval.every: {value: 49152}
  seeds: {value: 4}
  log.wandb: {value: online}
command: [gemjax, train, dms, "${args}"]
