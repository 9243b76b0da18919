"""Whole runs and sweeps in a bucket. Deleting the local copies simulates a move to another machine."""

import json
import os
from unittest import mock

import bucket
import pytest
from bucket import RUN_URL
from directory_contents import read_files
from helpers import (
    CHECKPOINT_OVERRIDE,
    QUICK_OVERRIDES,
    STEPS_PER_UPDATE,
    assert_same_state,
    drop_timings,
    load_quick_config,
    run_command,
    train_quietly,
)

import gemjax
from gemjax.storage import buckets

pytestmark = pytest.mark.shared_programs


@pytest.fixture
def uploaded_run(reference_run):
    """The reference run, opened from the bucket."""
    for name, data in read_files(reference_run.path).items():
        if name != ".lock":
            bucket.get_object_path(f"{RUN_URL}/{name}").write_bytes(data)
    return gemjax.load_run(RUN_URL)


def assert_no_stray_files(working_directory):
    assert [name for name in bucket.list_objects() if name.endswith((".lock", ".lease"))] == []
    assert list(working_directory.iterdir()) == [working_directory / "bucket"]


def test_run_resumes_on_another_machine(reference_run, tmp_path):
    train_quietly(load_quick_config(CHECKPOINT_OVERRIDE, f"train.steps={4 * STEPS_PER_UPDATE}"), RUN_URL)
    buckets.delete_copies()
    train_quietly(gemjax.load_config(f"{RUN_URL}/config.yaml", f"train.steps={6 * STEPS_PER_UPDATE}"), RUN_URL)
    buckets.delete_copies()
    run = gemjax.load_run(RUN_URL)
    assert run.info["status"] == "finished"
    assert_same_state(run, reference_run)
    assert drop_timings(run.metrics) == drop_timings(reference_run.metrics)
    assert_no_stray_files(tmp_path)


def test_pruning_deletes_checkpoints_of_earlier_start(uploaded_run):
    train_quietly(load_quick_config(f"train.steps={8 * STEPS_PER_UPDATE}", "train.keep_checkpoints=1"), RUN_URL)
    checkpoint_objects = [name for name in bucket.list_objects() if "/checkpoints/" in name]
    stored_steps = {int(name.split("/")[4]) for name in checkpoint_objects}
    assert stored_steps == {uploaded_run.checkpoint("best").step, 8 * STEPS_PER_UPDATE}


def test_export_is_uploaded(uploaded_run, tmp_path):
    uploaded_run.export("gs://lab/policy.jax")
    assert "lab/policy.jax" in bucket.list_objects()
    assert_no_stray_files(tmp_path)


def test_recording_is_uploaded(uploaded_run, tmp_path):
    gemjax.record(uploaded_run, episodes=4, out="gs://lab/trials.nc").close()
    assert "lab/trials.nc" in bucket.list_objects()
    assert_no_stray_files(tmp_path)


@pytest.mark.long
def test_report_is_uploaded(uploaded_run, tmp_path):
    gemjax.report(RUN_URL)
    assert "lab/my runs/one/report.html" in bucket.list_objects()
    assert_no_stray_files(tmp_path)


def test_warm_start_reads_run_in_bucket(uploaded_run, tmp_path):
    config = load_quick_config(f"train.init_from={RUN_URL}", "train.lr=1e-20", "train.steps=1")
    params = train_quietly(config, tmp_path / "run").brain().params
    assert params["encoder"]["bias"] == pytest.approx(uploaded_run.brain().params["encoder"]["bias"])


@pytest.mark.long
def test_command_prints_url_and_deletes_its_copy(tmp_path):
    temporary_directory = tmp_path / "tmpdir"
    temporary_directory.mkdir()
    env = os.environ | {"TMPDIR": str(temporary_directory)}
    result = run_command("train", "dms", *QUICK_OVERRIDES, "--out", RUN_URL, "--plugin", bucket.__file__, env=env)
    assert result.stdout == f"{RUN_URL}\n"
    assert str(temporary_directory) not in result.stderr
    assert not list(temporary_directory.glob("gemjax-*"))


def record_bucket_states(config):
    """Train in the bucket, and return its distinct contents after each upload or deletion, without the lease."""
    states = []

    def patch_request(owner, name):
        send_request = getattr(owner, name)

        def send_and_record(*args):
            send_request(*args)
            state = {name: bucket.read_object(name) for name in bucket.list_objects() if ".lease" not in name}
            if state and state not in states:
                states.append(state)

        return mock.patch.object(owner, name, send_and_record)

    with patch_request(bucket.Upload, "close"), patch_request(bucket.Bucket, "rm_file"):
        train_quietly(config, RUN_URL)
    return states


def restore_bucket_state(state):
    buckets.delete_copies()
    for name in bucket.list_objects():
        bucket.get_object_path(name).unlink()
    for name, data in state.items():
        bucket.get_object_path(name).write_bytes(data)


@pytest.mark.long
def test_run_opens_if_uploads_stop_after_any_request(monkeypatch):
    monkeypatch.setattr("gemjax.storage.buckets.lease.RENEWAL_SECONDS", 300)  # so that only one thread sends requests
    loaded_steps = set()
    for state in record_bucket_states(load_quick_config(CHECKPOINT_OVERRIDE, "train.keep_checkpoints=1")):
        restore_bucket_state(state)
        copy_path = buckets.fetch_copy(RUN_URL)
        header = json.loads((copy_path / "run.json").read_bytes())
        if header["step"] or (copy_path / "checkpoints").exists():
            run = gemjax.load_run(copy_path)
            steps = [run.checkpoint(path.name).step for path in (copy_path / "checkpoints").iterdir()]
            assert run.info["step"] <= max(steps) <= run.metrics[-1]["step"]
            loaded_steps.update(steps)
    assert loaded_steps == {2 * STEPS_PER_UPDATE, 4 * STEPS_PER_UPDATE, 6 * STEPS_PER_UPDATE}


@pytest.mark.long
def test_sweep_resumes_on_another_machine():
    plan = {"base": "dms", "seeds": 1, "batch": 1, "parameters": {"train.lr": {"values": [1e-3, 1e-2]}}}
    sweep = gemjax.sweep(plan, QUICK_OVERRIDES, "eval.episodes=50", out="gs://lab/sweep", progress=False)
    expected_rows = str(sweep.rows)
    buckets.delete_copies()
    bucket.get_object_path("lab/sweep/scores/1.0.json").unlink()
    assert str(gemjax.sweep("gs://lab/sweep", progress=False).rows) == expected_rows
    assert set(bucket.list_objects()) >= {"lab/sweep/results.csv", "lab/sweep/scores/1.0.json"}
