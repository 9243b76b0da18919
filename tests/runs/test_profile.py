"""`gemjax train --profile`."""

import contextlib
import gzip
import io
import json
import shutil
from unittest import mock

import jax
import pytest
from backends import patch_backend
from helpers import CHECKPOINT_OVERRIDE, QUICK_OVERRIDES

import gemjax
from gemjax import cli
from gemjax.runs.profile import profile_updates
from gemjax.training.trainer import Trainer


@pytest.fixture(scope="module")
def run_directory(reference_run, tmp_path_factory):
    return shutil.copytree(reference_run.path, tmp_path_factory.mktemp("profile") / "run")


@pytest.fixture(scope="module")
def profile_output(run_directory):
    """Profile the finished run in `run_directory`, and return the command's stderr."""
    arguments = ["train", "dms", *QUICK_OVERRIDES, CHECKPOINT_OVERRIDE, "--out", str(run_directory), "--profile"]
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        exit_status = cli.main(arguments)
    assert exit_status == 0, stderr.getvalue()
    return stderr.getvalue()


@pytest.mark.usefixtures("profile_output")
def test_trace_has_span_for_every_phase(run_directory):
    events = json.loads(gzip.decompress((run_directory / "profile.json.gz").read_bytes()))
    span_names = {event["name"] for event in events if event["name"] == event["cat"]}
    assert span_names == {"task", "acting", "advantages", "minibatches", "gradient", "optimiser", "bookkeeping"}


def test_phase_table_is_printed(profile_output):
    assert "gradient" in profile_output


@pytest.mark.usefixtures("profile_output")
def test_profiling_leaves_metrics_unchanged(run_directory, reference_run):
    assert gemjax.load_run(run_directory).metrics == reference_run.metrics


@pytest.mark.cpu
@pytest.mark.long
@pytest.mark.fresh_programs
def test_gpu_program_is_profiled_without_cuda_graphs(run_copy):
    run = gemjax.load_run(run_copy)
    lowered_class = jax.stages.Lowered
    with (
        patch_backend("gpu"),
        mock.patch.object(lowered_class, "compile", autospec=True, side_effect=lowered_class.compile) as compile_mock,
    ):
        profile_updates(Trainer(run.config), run)
    _, compiler_options = compile_mock.call_args.args
    assert compiler_options == {"xla_gpu_enable_command_buffer": ""}
