# GEM and four baselines on 39 POPGym tasks: `gemjax sweep popgym --plugin popgym`.
base: popgym
seeds: 3
parameters:
  task.id:
    values:
      - gymnasium/popgym-RepeatPreviousEasy-v0
      - gymnasium/popgym-RepeatPreviousMedium-v0
      - gymnasium/popgym-RepeatPreviousHard-v0
      - gymnasium/popgym-RepeatFirstEasy-v0
      - gymnasium/popgym-RepeatFirstMedium-v0
      - gymnasium/popgym-RepeatFirstHard-v0
      - gymnasium/popgym-CountRecallEasy-v0
      - gymnasium/popgym-CountRecallMedium-v0
      - gymnasium/popgym-CountRecallHard-v0
      - gymnasium/popgym-AutoencodeEasy-v0
      - gymnasium/popgym-AutoencodeMedium-v0
      - gymnasium/popgym-AutoencodeHard-v0
      - gymnasium/popgym-ConcentrationEasy-v0
      - gymnasium/popgym-ConcentrationMedium-v0
      - gymnasium/popgym-ConcentrationHard-v0
      - gymnasium/popgym-HigherLowerEasy-v0
      - gymnasium/popgym-HigherLowerMedium-v0
      - gymnasium/popgym-HigherLowerHard-v0
      - gymnasium/popgym-MultiarmedBanditEasy-v0
      - gymnasium/popgym-MultiarmedBanditMedium-v0
      - gymnasium/popgym-MultiarmedBanditHard-v0
      - gymnasium/popgym-BattleshipEasy-v0
      - gymnasium/popgym-BattleshipMedium-v0
      - gymnasium/popgym-BattleshipHard-v0
      - gymnasium/popgym-MineSweeperEasy-v0
      - gymnasium/popgym-MineSweeperMedium-v0
      - gymnasium/popgym-MineSweeperHard-v0
      - gymnasium/popgym-PositionOnlyCartPoleEasy-v0
      - gymnasium/popgym-PositionOnlyCartPoleMedium-v0
      - gymnasium/popgym-PositionOnlyCartPoleHard-v0
      - gymnasium/popgym-NoisyPositionOnlyCartPoleEasy-v0
      - gymnasium/popgym-NoisyPositionOnlyCartPoleMedium-v0
      - gymnasium/popgym-NoisyPositionOnlyCartPoleHard-v0
      - gymnasium/popgym-PositionOnlyPendulumEasy-v0
      - gymnasium/popgym-PositionOnlyPendulumMedium-v0
      - gymnasium/popgym-PositionOnlyPendulumHard-v0
      - gymnasium/popgym-NoisyPositionOnlyPendulumEasy-v0
      - gymnasium/popgym-NoisyPositionOnlyPendulumMedium-v0
      - gymnasium/popgym-NoisyPositionOnlyPendulumHard-v0
  agent.kind:
    values: [gem, gru, s5, attention, mlp]
