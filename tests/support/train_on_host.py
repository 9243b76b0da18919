"""One host's script for several multi-host runs, which share one start-up and one compilation.

It writes the outcomes of its calls of `gemjax.train` to `outcomes.json`, and then exits through a failing command.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from unittest import mock

import bucket
import jax
from helpers import SUPPORT_DIRECTORY, TOY_TASKS_PLUGIN, train_quietly
from training_hooks import block_leader_in_save

import gemjax
from gemjax import cli
from gemjax.storage.atomic_writes import read_lines

UPLOAD_DELAY_SECONDS = 1


def resume_run(config):
    """Resume the run in `run`, and return the calls that `host_messages` has logged."""
    train_quietly(config, "run")
    return read_lines(Path("calls.jsonl"))


def train_with_slow_final_upload(config):
    """Return the header that is in the bucket when `gemjax.train` returns."""
    close_upload = bucket.Upload.close

    def delay_final_header(upload):
        if not upload.closed and b'"finished"' in upload.getvalue():
            time.sleep(UPLOAD_DELAY_SECONDS)
        close_upload(upload)

    with mock.patch.object(bucket.Upload, "close", delay_final_header):
        train_quietly(config, "gs://lab/run")
    return json.loads(bucket.read_object("lab/run/run.json"))


def train_with_failing_save(config):
    """Return the type and message of the exception that `gemjax.train` raises, or None."""
    save_error = ZeroDivisionError("in the final save")
    with mock.patch("gemjax.runs.checkpoints.CheckpointStore.save_checkpoint", side_effect=save_error):
        try:
            train_quietly(config, "unsaved")
        except Exception as error:
            return f"{type(error).__name__}: {error}"
    return None


def run_diverging_command():
    """Run `gemjax train` with this script's arguments and NaN rewards. The leader's save blocks until released."""
    block_leader_in_save()
    with mock.patch("gemjax.runs.distributed.connect_processes"):  # the processes are already connected
        cli.main(["train", *sys.argv[1:], "task.poison=0.01", "--out=diverged"])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("settings", nargs="+")
    parser.add_argument("--coordinator")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--process-id", type=int)
    args = parser.parse_args()
    jax.distributed.initialize(
        args.coordinator,
        args.processes,
        args.process_id,
        cluster_detection_method="deactivate",
        coordinator_bind_address=args.coordinator,
    )
    from program_cache import share_programs  # this starts the backend, so it must follow `initialize`

    config = gemjax.load_config(*args.settings, plugins=[TOY_TASKS_PLUGIN, SUPPORT_DIRECTORY / "host_messages.py"])
    with share_programs():
        outcomes = {
            "resume_calls": resume_run(config),
            "header": train_with_slow_final_upload(config),
            "save_error": train_with_failing_save(config),
        }
        Path("outcomes.json").write_text(json.dumps(outcomes))
        run_diverging_command()


if __name__ == "__main__":
    main()
