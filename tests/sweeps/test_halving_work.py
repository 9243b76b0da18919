"""The number of updates that a sweep with successive halving computes."""

import pytest
from backends import patch_backend
from helpers import QUICK_OVERRIDES, STEPS_PER_UPDATE, TOY_TASKS_PLUGIN

import gemjax
from gemjax.training.trainer import Trainer

PLAN = {
    "base": "dms",
    "seeds": 1,
    "batch": 4,
    "halving": {"rungs": 3, "factor": 2},
    "parameters": {"train.lr": {"values": [1e-4, 3e-4, 1e-3, 3e-3]}},
}
OVERRIDES = ["agent.kind=mlp", "task.id=Steady-toy", f"train.steps={8 * STEPS_PER_UPDATE}", "eval.episodes=20"]


@pytest.fixture
def chunk_update_counts(monkeypatch):
    """The number of updates, summed over members, of each call of `Trainer.run_updates`."""
    update_counts = []
    run_updates = Trainer.run_updates

    def run_and_count_updates(trainer, members, traced_settings, update_count):
        count_before = sum(members.agent_state.update_count.tolist())
        members = run_updates(trainer, members, traced_settings, update_count)
        update_counts.append(sum(members.agent_state.update_count.tolist()) - count_before)
        return members

    monkeypatch.setattr(Trainer, "run_updates", run_and_count_updates)
    return update_counts


@pytest.mark.cpu
@pytest.mark.long
@pytest.mark.fresh_programs
@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_halving_computes_only_updates_of_its_rungs(backend, chunk_update_counts, tmp_path):
    with patch_backend(backend):
        sweep = gemjax.sweep(PLAN, QUICK_OVERRIDES, OVERRIDES, out=tmp_path, plugins=[TOY_TASKS_PLUGIN], progress=False)
    stored_steps = sum(gemjax.load_run(path).info["step"] for path in (sweep.path / "points").iterdir())
    # 4 points train to update 2, 2 of them to update 4, and 1 to update 8. The winner is then retrained on new seeds.
    expected_count = 4 * 2 + 2 * 2 + 4 + 8
    assert sum(chunk_update_counts) == expected_count
    assert stored_steps == expected_count * STEPS_PER_UPDATE
