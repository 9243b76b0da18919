"""Train an agent, or resume an existing run."""

from argparse import ArgumentParser, Namespace

import gemjax
from gemjax.cli import options
from gemjax.runs.console import print_result
from gemjax.runtime import backend
from gemjax.runtime.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `gemjax train`.

    Args:
        parser: The command's parser.
    """
    options.add_config_arguments(parser)
    parser.add_argument(
        "--out",
        metavar="RUN",
        help="the run directory; a run that is already there is resumed (default: a new directory under runs/)",
    )
    parser.add_argument(
        "--profile",
        action="store_true",
        help="after training, write a profiler trace of the training step to the run directory",
    )
    group = parser.add_argument_group(
        "distributed training",
        "To train on several hosts, give either --distributed or all three of the other options.",
    )
    group.add_argument(
        "--distributed", action="store_true", help="detect the other processes from the cluster's environment"
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="the address on which process 0 listens")
    group.add_argument("--processes", type=int, metavar="N", help="the total number of processes")
    group.add_argument("--process-id", type=int, metavar="I", help="the index of this process, starting at 0")


def run_command(args: Namespace) -> None:
    """Train or resume the run, and print its directory.

    Args:
        args: The parsed arguments.

    Raises:
        InputError: If the options for distributed training are incomplete, or the config is invalid.
    """
    cluster_options = (args.coordinator, args.processes, args.process_id)
    has_cluster_options = any(value is not None for value in cluster_options)
    if has_cluster_options and (None in cluster_options or not 0 <= args.process_id < args.processes):
        raise InputError(
            "give all of --coordinator HOST:PORT, --processes N and --process-id I, with I from 0 to N - 1."
        )
    if args.distributed or has_cluster_options:
        if args.out is None:
            raise InputError("distributed training needs --out, so that the same command resumes the run.")
        from gemjax.runs.distributed import connect_processes

        connect_processes(args.coordinator, args.processes, args.process_id)
        args.is_connected = True  # `main` must now skip jax's exit handler if this process fails.

    config = gemjax.load_config(args.subject, args.overrides, plugins=args.plugins)
    backend.configure_jax(config.devices)
    run = gemjax.train(config, args.out, profile=args.profile)
    if run.info:  # In a distributed run, it is empty on every process except process 0.
        print_result(run.path)
