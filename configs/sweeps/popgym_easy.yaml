# GEM and four baselines on POPGym's 13 Easy tasks: `gemjax sweep popgym_easy --plugin popgym`.
base: popgym
seeds: 3
parameters:
  task.id:
    values:
      - gymnasium/popgym-RepeatPreviousEasy-v0
      - gymnasium/popgym-RepeatFirstEasy-v0
      - gymnasium/popgym-CountRecallEasy-v0
      - gymnasium/popgym-AutoencodeEasy-v0
      - gymnasium/popgym-ConcentrationEasy-v0
      - gymnasium/popgym-HigherLowerEasy-v0
      - gymnasium/popgym-MultiarmedBanditEasy-v0
      - gymnasium/popgym-BattleshipEasy-v0
      - gymnasium/popgym-MineSweeperEasy-v0
      - gymnasium/popgym-PositionOnlyCartPoleEasy-v0
      - gymnasium/popgym-NoisyPositionOnlyCartPoleEasy-v0
      - gymnasium/popgym-PositionOnlyPendulumEasy-v0
      - gymnasium/popgym-NoisyPositionOnlyPendulumEasy-v0
  agent.kind:
    values: [gem, gru, s5, attention, mlp]
