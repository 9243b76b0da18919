"""The findings: each effect in humans, its origin in the agent, and the control that should remove it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gemjax.findings import measures

MULTI_TRIAL_PARADIGM = "delayed_estimation task.trials=4"
UNLIMITED_CAPACITY_CONTROL: dict[str, float] = {"agent.items.sharing": 0}


@dataclass(frozen=True)
class Finding:
    """One effect in human working memory, and how to test an agent for it.

    Attributes:
        claim: The effect, in one sentence.
        measure_fn: The test. It takes one `measures.PlayTrialsFn` for each of `paradigms`.
        paradigms: For each paradigm, a preset's name, followed by any overrides that apply only after training.
        effect_origin: `built in` if a mechanism was added to produce the effect, `fitted` if other mechanisms produce
            it in a form that was chosen for that purpose, and otherwise `emerged`.
        control_settings: Traced settings that should remove the effect when they are changed after training.
        citation: The source of the finding.
        human_statistics: Values from humans, under the names that `measure_fn` uses.
    """

    claim: str
    measure_fn: Callable[..., measures.Measurement]
    paradigms: tuple[str, ...]
    effect_origin: str
    control_settings: dict[str, float]
    citation: str
    human_statistics: dict[str, float] = field(default_factory=dict)


FINDINGS = (
    Finding(
        claim="accuracy falls with set size, and capacity levels off at about three",
        measure_fn=measures.measure_capacity,
        paradigms=("change_detection",),
        effect_origin="built in",
        control_settings=UNLIMITED_CAPACITY_CONTROL,
        citation="Adam et al. 2015",
        human_statistics={"accuracy at 2": 0.958, "accuracy at 4": 0.838, "accuracy at 6": 0.718, "K at 6": 2.6},
    ),
    Finding(
        claim="errors widen with set size, with heavier tails than a von Mises",
        measure_fn=measures.measure_error_spread,
        paradigms=("delayed_estimation",),
        effect_origin="built in",
        control_settings=UNLIMITED_CAPACITY_CONTROL,
        citation="van den Berg et al. 2012",
        human_statistics={"SD at 1": 18, "SD at 2": 27, "SD at 4": 48, "SD at 8": 73},
    ),
    Finding(
        claim="errors gather around other items, the more so the nearer they were",
        measure_fn=measures.measure_swap_errors,
        paradigms=("delayed_estimation",),
        effect_origin="built in",
        control_settings={"agent.items.binding": 0},
        citation="Oberauer et al. 2018",
    ),
    Finding(
        claim="memory fades over an empty delay, and ever more slowly",
        measure_fn=measures.measure_forgetting,
        paradigms=("change_detection",),
        effect_origin="built in",
        control_settings={"agent.items.noise": 0},
        citation="Ricker et al. 2014, after 1, 6 and 12 s",
        human_statistics={
            "accuracy, short delay": 0.813,
            "accuracy, middling delay": 0.753,
            "accuracy, long delay": 0.712,
        },
    ),
    Finding(
        claim="the last items of a list are recognised best, and the first better than the next",
        measure_fn=measures.measure_serial_position_effect,
        paradigms=("serial_recognition",),
        effect_origin="fitted",
        control_settings=UNLIMITED_CAPACITY_CONTROL,
        citation="Oberauer et al. 2018",
    ),
    Finding(
        claim="a cue in the delay helps its item, the more so in larger sets",
        measure_fn=measures.measure_retro_cue_benefit,
        paradigms=("retro_cue",),
        effect_origin="built in",
        control_settings={"agent.items.refresh": 0},
        citation="Oberauer et al. 2018",
    ),
    Finding(
        claim="response time rises with set size",
        measure_fn=measures.measure_response_time,
        paradigms=("serial_recognition",),
        effect_origin="fitted",
        control_settings={"agent.items.bound": 0},
        citation="Oberauer et al. 2018",
    ),
    Finding(
        claim="larger changes are detected more often",
        measure_fn=measures.measure_change_size_effect,
        paradigms=("change_detection",),
        effect_origin="emerged",
        control_settings={"agent.items.noise": 0, "agent.items.retrieval_noise": 0},
        citation="Oberauer et al. 2018",
    ),
    Finding(
        claim="earlier trials interfere, and attract the report",
        measure_fn=measures.measure_proactive_interference,
        paradigms=(MULTI_TRIAL_PARADIGM,),
        effect_origin="emerged",
        control_settings={"agent.items.release": 30},
        citation="Oberauer et al. 2018",
    ),
    Finding(
        claim="a distractor harms more the more it resembles the item, and n-back has lure errors",
        measure_fn=measures.measure_similarity_interference,
        paradigms=("change_detection", "n_back"),
        effect_origin="built in",
        control_settings={"agent.items.overwriting": 0},
        citation="Oberauer et al. 2018",
    ),
    Finding(
        claim="timing error grows in proportion to the interval",
        measure_fn=measures.measure_scalar_timing,
        paradigms=("bisection",),
        effect_origin="built in",
        control_settings={"agent.timeline.noise": 0},
        citation="the scalar property",
        human_statistics={"log-log slope": 1},
    ),
)
