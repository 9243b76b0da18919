"""Choosing points by a grid, at random, or with Optuna's TPE. The choice depends only on the plan and the scores."""

import itertools
import json
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from gemjax.runtime.errors import InputError
from gemjax.runtime.types import SettingValue
from gemjax.settings.sweep import MAX_POINTS
from gemjax.sweeps.plan import SweepPlan
from gemjax.sweeps.space import ChoiceParameter, RangeParameter, SweepPoint

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial

RungScore = tuple[int, float] | None
"""The last rung that a point reached and its mean score there, or None if it failed."""

MAX_TPE_ATTEMPTS = 8
"""After this many repeated or invalid proposals from TPE, a random point is used."""

MAX_RANDOM_ATTEMPTS = 10 * MAX_POINTS


def enumerate_grid_points(options: Mapping[str, Sequence[SettingValue]]) -> list[SweepPoint]:
    """Return every combination of values. The last parameter varies fastest.

    Args:
        options: The values of each parameter.
    """
    return [dict(zip(options, values, strict=True)) for values in itertools.product(*options.values())]


def list_probe_points(plan: SweepPlan) -> list[SweepPoint]:
    """Return points that cover every listed value and both bounds of every range, varying one parameter at a time.

    Args:
        plan: The sweep's plan.
    """
    first_point = {key: parameter.boundary_values[0] for key, parameter in plan.space.items()}
    return [first_point | {key: value} for key, parameter in plan.space.items() for value in parameter.boundary_values]


def list_corner_points(plan: SweepPlan) -> list[SweepPoint]:
    """Return every combination of listed values and bounds, or only the probe points if that exceeds `MAX_POINTS`.

    Args:
        plan: The sweep's plan.
    """
    options = {key: parameter.boundary_values for key, parameter in plan.space.items()}
    if math.prod(map(len, options.values())) > MAX_POINTS:
        return list_probe_points(plan)
    return enumerate_grid_points(options)


def propose_points(
    plan: SweepPlan,
    count: int,
    earlier_points: Sequence[SweepPoint] = (),
    scores: Sequence[RungScore] = (),
    is_valid: Callable[[SweepPoint], bool] = lambda point: True,
) -> list[SweepPoint]:
    """Propose new points.

    Args:
        plan: The sweep's plan.
        count: The number of points. A grid ignores it, and gives all its points.
        earlier_points: The points so far, which are not repeated.
        scores: The score of each earlier point. Only TPE reads them.
        is_valid: The test that a point must pass in a round that TPE guides.

    Returns:
        The points.

    Raises:
        InputError: The space has too few distinct points.
    """
    if plan.settings.method == "grid":
        return enumerate_grid_points({key: parameter.values for key, parameter in plan.space.items()})
    is_guided = plan.settings.method == "tpe" and bool(scores)
    history = list(zip(earlier_points, scores, strict=True)) if is_guided else []
    points = []
    seen_points = {json.dumps(point) for point in earlier_points}
    with warnings.catch_warnings(action="ignore"):  # Optuna marks some of TPE's options as experimental
        random_proposals = _generate_proposals(plan, [], seed_offset=0)
        proposals = _generate_proposals(plan, history, len(earlier_points)) if is_guided else random_proposals
        for _ in range(count):
            candidates = itertools.chain(
                itertools.islice(proposals, MAX_TPE_ATTEMPTS), itertools.islice(random_proposals, MAX_RANDOM_ATTEMPTS)
            )
            for point in candidates:
                if json.dumps(point) not in seen_points and (not is_guided or is_valid(point)):
                    break
            else:
                raise InputError(f"trials: only {len(seen_points):,} different points could be found. Lower trials.")
            seen_points.add(json.dumps(point))
            points.append(point)
    return points


def _generate_proposals(
    plan: SweepPlan, history: list[tuple[SweepPoint, RungScore]], seed_offset: int
) -> Iterator[SweepPoint]:
    """Yield points without end: from TPE if there is a `history`, and otherwise at random."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = (int(plan.base_values.get("seed", 0)) + seed_offset) % 2**32
    sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
    if history:  # with `constant_liar`, TPE avoids the points that it has proposed and that have no score yet
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=1, multivariate=True, constant_liar=True)
    study = optuna.create_study(sampler=sampler, direction=plan.settings.metric.goal)
    distributions = {key: _create_distribution(parameter) for key, parameter in plan.space.items()}
    for point, score in history:
        study.add_trial(_create_trial(plan, distributions, point, score))
    while True:
        numbers = study.ask(distributions).params
        yield {key: _decode_value(parameter, numbers[key]) for key, parameter in plan.space.items()}


def _create_trial(
    plan: SweepPlan, distributions: dict[str, "BaseDistribution"], point: SweepPoint, score: RungScore
) -> "FrozenTrial":
    """Return an earlier point as an Optuna trial, which is pruned unless it reached the last rung."""
    from optuna.trial import TrialState, create_trial

    numbers = {key: _encode_value(parameter, point[key]) for key, parameter in plan.space.items()}
    if score and score[0] == plan.settings.halving.rungs - 1:
        return create_trial(params=numbers, distributions=distributions, value=score[1])
    # TPE ranks a pruned trial by the rung that it reached and then by its score there. One with neither comes last.
    scores_by_rung = dict([score]) if score else {}
    return create_trial(
        params=numbers, distributions=distributions, state=TrialState.PRUNED, intermediate_values=scores_by_rung
    )


def _create_distribution(parameter: ChoiceParameter | RangeParameter) -> "BaseDistribution":
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    if isinstance(parameter, ChoiceParameter):
        return CategoricalDistribution(range(len(parameter.values)))
    margin = (parameter.step or 0) / 2  # so that, after rounding, a bound is as likely as any other value
    return FloatDistribution(parameter.low - margin, parameter.high + margin, log=parameter.is_logarithmic)


def _encode_value(parameter: ChoiceParameter | RangeParameter, value: SettingValue) -> float:
    """Return the number by which Optuna knows `value`: a choice is its index."""
    return parameter.values.index(value) if isinstance(parameter, ChoiceParameter) else value


def _decode_value(parameter: ChoiceParameter | RangeParameter, number: float) -> SettingValue:
    """Return the value for a `number` that Optuna sampled."""
    return parameter.values[int(number)] if isinstance(parameter, ChoiceParameter) else parameter.round_value(number)
