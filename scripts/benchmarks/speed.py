"""Time gemjax against memorax, and across sizes, presets and commands. Use an idle machine.

`--only peers` compares throughput and start-up with memorax, and skips the long search of the section `criterion`.
"""

import functools
import json
import math
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

import gemjax
from gemjax.config.files import list_presets
from scripts.benchmarks import memorax_search, throughput
from scripts.benchmarks.command_timing import GEMJAX_COMMAND, Argument, Timing, time_command, time_training
from scripts.benchmarks.memorax_search import CELL_LABELS, FINAL_SEED_COUNT, FINAL_STEPS, TARGET_ACCURACY
from scripts.harness import MEASURE_COLUMNS, Checks, run_sections
from scripts.result_records import REPOSITORY_ROOT, Quantity, Row, Table

ROUND_COUNT = 3
GEM_LABEL = "GEM, preset `dms`"
GENERAL_LABEL = "GEM, preset `general`"
GRU_LABEL = "gemjax's GRU"
S5_LABEL = "gemjax's S5, with one layer like memorax's"
GEMJAX_ARGUMENTS = {
    GEM_LABEL: ["dms"],
    GENERAL_LABEL: ["general", "train.steps=819200", "train.log_every=16384"],
    GRU_LABEL: ["dms", "agent.kind=gru"],
    S5_LABEL: ["dms", "agent.kind=s5", "agent.layers=1"],
}
MEMORAX_LABELS = {cell_name: f"memorax's {label}" for cell_name, label in CELL_LABELS.items()}
CURIOUS_GRU_PLUGIN = REPOSITORY_ROOT / "scripts" / "experiments" / "curious_gru.py"

SMALL_SIZES = ("seeds=1", "train.num_envs=16")
LARGE_SIZES = (
    "train.num_envs=1024",
    "train.num_envs=4096",
    "seeds=8",
    "seeds=64",
    "agent.width=640",
    "train.rollout=320",
)
MAX_COST_RATIO = 1.25  # the cost per FLOP should not grow with size, but timings vary by about this factor

TWO_POINT_SWEEP = {"base": "dms", "seeds": 1, "parameters": {"train.lr": {"values": [3e-3, 7e-3]}}}
OUTPUT_PLACEHOLDER = "{output_directory}"


@dataclass(frozen=True)
class AgentTimings:
    """The timed runs of one agent.

    Attributes:
        cold: A short run with an empty compilation cache.
        warm: A full run for each round, with the cache filled. The seed is the round's index.
    """

    cold: Timing
    warm: list[Timing]

    @property
    def steps_per_second(self) -> float:
        """The median rate of the warm runs."""
        return median(timing.steps_per_second for timing in self.warm)

    @property
    def warm_start_seconds(self) -> float:
        """The median time from launch to the first log line, with the cache filled."""
        return median(timing.start_seconds for timing in self.warm)

    @property
    def compilation_seconds(self) -> float:
        """The extra time that the cold start takes."""
        return self.cold.start_seconds - self.warm_start_seconds

    @property
    def peak_megabytes(self) -> float:
        """The peak memory over all runs."""
        return max(timing.peak_megabytes for timing in (self.cold, *self.warm))


def _time_agent(runs_directory: Path, cache_directory: Path, label: str, *overrides: str) -> Timing:
    """Return the timing of one run with the task, schedule and steps of the preset `dms`."""
    with tempfile.TemporaryDirectory() as output_directory:
        if label in GEMJAX_ARGUMENTS:
            return time_training(cache_directory, Path(output_directory), *GEMJAX_ARGUMENTS[label], *overrides)
        [cell_name] = [name for name, memorax_label in MEMORAX_LABELS.items() if memorax_label == label]
        log_path = Path(output_directory, "log")
        command = memorax_search.create_memorax_command(
            runs_directory / "peer", cell_name, *overrides, f"--log={log_path}"
        )
        return time_command(cache_directory, command, log_path, environment=memorax_search.SINGLE_DEVICE_ENVIRONMENT)


@functools.cache
def _time_all_agents(runs_directory: Path) -> dict[str, AgentTimings]:
    """Return each agent's timings, by label. The runs are interleaved, so that a slow period affects all agents."""
    labels = [*GEMJAX_ARGUMENTS, *MEMORAX_LABELS.values()]
    timings: dict[str, AgentTimings] = {}
    with tempfile.TemporaryDirectory() as cache_root:
        for seed in range(ROUND_COUNT):
            for index, label in enumerate(labels):
                time_run = functools.partial(_time_agent, runs_directory, Path(cache_root, str(index)), label)
                if label not in timings:
                    timings[label] = AgentTimings(cold=time_run("seed=100", "train.steps=32768"), warm=[])
                timings[label].warm.append(time_run(f"seed={seed}"))
    return timings


def _check_start_up(checks: Checks, gem: AgentTimings, memorax_gru: AgentTimings) -> None:
    compilation_ratio = gem.compilation_seconds / memorax_gru.compilation_seconds
    cold_start_ratio = gem.cold.start_seconds / memorax_gru.cold.start_seconds
    for name, ratio in {"compilation time": compilation_ratio, "cold start": cold_start_ratio}.items():
        checks.check_bound(f"GEM's {name} relative to that of memorax's GRU, <= 1.5", f"{ratio:.2f}", ratio <= 1.5)
    checks.check_bound("GEM's peak memory in MB, < 1,500", f"{gem.peak_megabytes:,.0f}", gem.peak_megabytes < 1500)


def _measure_peers(runs_directory: Path, checks: Checks) -> list[Table]:
    timings = _time_all_agents(runs_directory)
    fastest_memorax_label = max(MEMORAX_LABELS.values(), key=lambda label: timings[label].steps_per_second)
    comparisons = {  # the memorax agent to compare with, and the minimum ratio of steps/s
        GEM_LABEL: (fastest_memorax_label, 2),
        GENERAL_LABEL: (fastest_memorax_label, 1),
        GRU_LABEL: (MEMORAX_LABELS["gru"], 3),
        S5_LABEL: (MEMORAX_LABELS["s5"], 3),
    }
    rows: list[Row] = []
    for label, agent in timings.items():
        checks.print_note(f"{label}: cold start", f"{agent.cold.start_seconds:.1f} s")
        comparison_cells: Row = [None, None]
        if label in comparisons:
            peer_label, min_ratio = comparisons[label]
            ratio = agent.steps_per_second / timings[peer_label].steps_per_second
            checks.check_bound(
                f"{label}: steps/s relative to {peer_label}, >= {min_ratio}", f"{ratio:.2f}", ratio >= min_ratio
            )
            comparison_cells = [Quantity.from_values(ratio, 2), peer_label]
        rows.append(
            [
                label,
                Quantity.from_values(agent.steps_per_second / 1000),
                *comparison_cells,
                Quantity.from_values(agent.warm_start_seconds, 1),
                Quantity.from_values(agent.peak_megabytes),
            ]
        )
    gem = timings[GEM_LABEL]
    checks.check_bound("GEM's steps/s, >= 60,000", f"{gem.steps_per_second:,.0f}", gem.steps_per_second >= 60_000)
    _check_start_up(checks, gem, timings[MEMORAX_LABELS["gru"]])
    columns = ["Agent", "Thousands of steps/s", "Ratio", "Relative to", "Warm start (s)", "Peak memory (MB)"]
    return [Table(id="throughput", columns=columns, rows=rows)]


def _train_gru_until_target(runs_directory: Path, agent_kind: str, overrides: Sequence[str]) -> list[float]:
    """Return the steps to `TARGET_ACCURACY` of each final seed, with the settings that were best for memorax."""
    settings = {
        "agent.kind": agent_kind,
        "train": {"steps": FINAL_STEPS, "clip": 0.2, "lr_halving": None, "log_every": 65_536, "checkpoint_every": 1e8},
        "eval": {"every": 1_048_576, "metric": "accuracy", "target": 0.96},
    }
    config = gemjax.load_config("dms", settings, overrides, plugins=[CURIOUS_GRU_PLUGIN])
    steps_to_target = []
    for seed in range(FINAL_SEED_COUNT):
        run = gemjax.train(
            gemjax.load_config(config, f"seed={seed}"), runs_directory / f"{agent_kind}_{seed}", progress=False
        )
        [steps] = run.steps_to("accuracy", TARGET_ACCURACY)
        steps_to_target.append(steps or math.inf)
    return steps_to_target


def _check_time_to_target(checks: Checks, gem: AgentTimings, memorax: AgentTimings, memorax_steps: float) -> None:
    gem_lines = [timing.find_line_at_accuracy(TARGET_ACCURACY) for timing in gem.warm]
    gem_steps = [line["step"] for line in gem_lines]
    checks.print_note("GEM's steps to 95%, seeds 0 to 2", Quantity.from_values(gem_steps))
    step_ratio = memorax_steps / median(gem_steps)
    checks.check_bound("memorax's median steps to 95% relative to GEM's, >= 20", f"{step_ratio:.0f}", step_ratio >= 20)

    gem_warm_seconds = median(line["seconds"] for line in gem_lines)
    # The search may have shared the machine, so memorax's time is computed from its rate on the idle machine.
    memorax_training_seconds = memorax_steps / memorax.steps_per_second
    cases = [
        ("cold", gem_warm_seconds + gem.compilation_seconds, memorax.cold.start_seconds + memorax_training_seconds, 4),
        ("warm", gem_warm_seconds, memorax.warm_start_seconds + memorax_training_seconds, 10),
    ]
    for cache_state, gem_seconds, memorax_seconds, min_ratio in cases:
        checks.check_bound(
            f"memorax's seconds to 95% relative to GEM's, {cache_state}, >= {min_ratio}",
            f"{memorax_seconds / gem_seconds:.1f} ({memorax_seconds:.0f} s against {gem_seconds:.1f} s)",
            memorax_seconds >= min_ratio * gem_seconds,
        )


def _measure_time_to_learn(runs_directory: Path, checks: Checks) -> list[Table]:
    best = memorax_search.search_settings(runs_directory / "peer")
    steps_by_agent = {
        ("memorax's best agent", CELL_LABELS[best.cell_name]): best.steps_to_target,
        ("gemjax's baseline", "GRU"): _train_gru_until_target(runs_directory, "gru", best.overrides),
        ("gemjax's baseline with a bonus and a prediction loss", "GRU"): _train_gru_until_target(
            runs_directory, "curious_gru", best.overrides
        ),
    }
    timings = _time_all_agents(runs_directory)
    memorax_steps = min(median(best.steps_to_target), FINAL_STEPS)
    _check_time_to_target(checks, timings[GEM_LABEL], timings[MEMORAX_LABELS[best.cell_name]], memorax_steps)

    settings_label = f"`{' '.join(best.overrides)}`"
    rows: list[Row] = [
        [label, cell_label, settings_label, Quantity.from_values(np.array(steps) / 1e6, 1)]
        for (label, cell_label), steps in steps_by_agent.items()
    ]
    columns = ["Agent", "Cell", "Settings", "Millions of steps to 95%, seeds 0 to 2"]
    return [Table(id="steps_to_target", columns=columns, rows=rows)]


def _check_core_scaling(runs_directory: Path, checks: Checks) -> list[Table]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = Path(temporary_directory, "cache")

        def measure_rate(seed: int, core_count: int) -> float:
            run_directory = Path(temporary_directory, f"{core_count}-{seed}")
            return time_training(
                cache_directory, run_directory, "dms", f"seed={seed}", core_count=core_count
            ).steps_per_second

        speedups = []
        for seed in range(ROUND_COUNT):
            one_core_rate = measure_rate(seed, core_count=1)
            speedups.append(measure_rate(seed, core_count=2) / one_core_rate)
        run_directory = Path(temporary_directory, "other_learning_rate")
        time_training(cache_directory, run_directory, "dms", "train.lr=0.001", "train.steps=1", core_count=2)
        program_count = throughput.count_cached_training_programs(cache_directory)

    speedup = median(speedups)
    checks.check_bound("speed-up from one core to two, >= 1.4", f"{speedup:.2f}", speedup >= 1.4)
    checks.check_bound(
        "compilations for 2 core counts, 3 seeds and 2 learning rates, 2", str(program_count), program_count == 2
    )
    return []


def _measure_sizes(runs_directory: Path, checks: Checks) -> list[Table]:
    checks.print_note("a large matrix product", f"{throughput.measure_matmul_flop_rate() / 1e9:.0f} GFLOP/s")
    large_cost_ratios = {}
    for agent_kind in ("gem", "gru", "lstm", "mlp"):
        base_config = gemjax.load_config("dms", f"agent.kind={agent_kind}")
        measure_base_rate = throughput.create_step_timer(base_config)
        base_flops = throughput.count_flops_per_step(base_config)
        for size in (*SMALL_SIZES, *LARGE_SIZES):
            config = gemjax.load_config(base_config, size)
            measure_rate = throughput.create_step_timer(config)
            flops = throughput.count_flops_per_step(config)
            # The two configs alternate, so that a slow period affects both.
            rate_pairs = [(measure_base_rate(), measure_rate()) for _ in range(ROUND_COUNT)]
            median_rate = median(rate for _, rate in rate_pairs)
            cost_ratio = median(base_rate * base_flops / (rate * flops) for base_rate, rate in rate_pairs)
            checks.print_note(
                f"{agent_kind} with {size}",
                f"{median_rate:,.0f} steps/s, {median_rate * flops / 1e9:.0f} GFLOP/s, "
                f"relative time per FLOP {cost_ratio:.2f}",
            )
            if size in LARGE_SIZES:
                large_cost_ratios[f"{agent_kind} with {size}"] = cost_ratio

    worst_name = max(large_cost_ratios, key=large_cost_ratios.__getitem__)
    worst_ratio = large_cost_ratios[worst_name]
    checks.check_bound(
        f"relative time per FLOP at larger sizes, <= {MAX_COST_RATIO}",
        f"{worst_ratio:.2f}, for {worst_name}",
        worst_ratio <= MAX_COST_RATIO,
    )
    cost_range = Quantity.from_range(list(large_cost_ratios.values()), 2)
    row: Row = ["Time per FLOP at 8 to 64 times the preset's size, relative to the preset", cost_range]
    return [Table(id="sizes", columns=MEASURE_COLUMNS, rows=[row])]


def _print_preset_rates(runs_directory: Path, checks: Checks) -> list[Table]:
    for preset in list_presets():
        config = gemjax.load_config(preset, "seeds=1", plugins=["popgym"])
        rate = throughput.measure_step_rate(config)
        flop_rate = rate * throughput.count_flops_per_step(config)
        checks.print_note(preset, f"{rate:,.0f} steps/s, {flop_rate / 1e9:.0f} GFLOP/s")
    return []


def _time_cold_and_warm(command: Sequence[Argument]) -> tuple[float, float]:
    """Return the seconds of two runs of `command` that share a new cache. `OUTPUT_PLACEHOLDER` becomes a new path."""
    with tempfile.TemporaryDirectory() as cache_directory:

        def measure_seconds(output_name: str) -> float:
            output_directory = str(Path(cache_directory, output_name))
            arguments = [str(argument).replace(OUTPUT_PLACEHOLDER, output_directory) for argument in command]
            return time_command(Path(cache_directory), arguments).seconds

        return measure_seconds("cold"), measure_seconds("warm")


def _print_command_times(runs_directory: Path, checks: Checks) -> list[Table]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_directory = Path(temporary_directory, "run")
        recording_path = Path(temporary_directory, "trials.nc")
        plan_path = Path(temporary_directory, "sweep.yaml")
        plan_path.write_text(json.dumps(TWO_POINT_SWEEP))
        time_training(Path(temporary_directory, "cache"), run_directory, "dms")

        arguments_by_label: dict[str, list[Argument]] = {
            "--help": ["--help"],
            "show dms": ["show", "dms"],
            "train dms": ["train", "dms", "--out", OUTPUT_PLACEHOLDER],
            "eval, 100 episodes": ["eval", run_directory, "--episodes", 100],
            "eval, 100,000 episodes": ["eval", run_directory, "--episodes", 100_000],
            "record, 100 episodes": ["record", run_directory, "--episodes", 100, "--out", recording_path],
            "record, 20,000 episodes": ["record", run_directory, "--episodes", 20_000, "--out", recording_path],
            "report": ["report", run_directory],
            "sweep, 2 points": ["sweep", plan_path, "--out", OUTPUT_PLACEHOLDER],
        }
        for label, arguments in arguments_by_label.items():
            cold_seconds, warm_seconds = _time_cold_and_warm([*GEMJAX_COMMAND, *arguments])
            checks.print_note(f"gemjax {label}", f"cold {cold_seconds:.1f} s, warm {warm_seconds:.1f} s")

    program = f"import gemjax; gemjax.evaluate(gemjax.train('dms', '{OUTPUT_PLACEHOLDER}'))"
    cold_seconds, warm_seconds = _time_cold_and_warm([sys.executable, "-c", program])
    checks.check_bound(
        "training and evaluating from Python, cold, < 120 s",
        f"cold {cold_seconds:.1f} s, warm {warm_seconds:.1f} s",
        cold_seconds < 120,
    )
    return []


SECTIONS = {
    "peers": _measure_peers,
    "criterion": _measure_time_to_learn,
    "cores": _check_core_scaling,
    "sizes": _measure_sizes,
    "presets": _print_preset_rates,
    "commands": _print_command_times,
}

if __name__ == "__main__":
    run_sections("speed", __doc__, SECTIONS)
