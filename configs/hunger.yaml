# Foraging with drives: four fast-regrowing sites have different foods, and the agent is hungry for one.
extends: foraging
task: {drives: true, regrow: 1, site_radius: 0.12}
agent:
  motivation: {enabled: true}
  space:
    # `bonus` is in units of the value scale, which is about 50. With 0.006, the agent stays at one site.
    graph: {nodes: 32, spacing: 1.3, bonus: 0.04}
train:
  steps: 1_024_000
  lr_halving: 500_000
  entropy: 0.02
  gamma: 0.98
  gae_lambda: 0.9
