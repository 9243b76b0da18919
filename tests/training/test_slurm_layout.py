"""The device layout of the example Slurm job."""

import subprocess

import pytest
from helpers import REPOSITORY_DIRECTORY

import gemjax
from gemjax.training.layout import choose_mesh_shape

SCRIPT_PATH = REPOSITORY_DIRECTORY / "scripts" / "slurm.sh"


@pytest.mark.parametrize("node_count", [2, 3, 48])
def test_each_node_trains_its_own_members(node_count):
    print_srun_arguments = f'srun() {{ echo "$@"; }}; SLURM_NTASKS={node_count}; . "$0"'
    arguments = subprocess.check_output(["bash", "-c", print_srun_arguments, SCRIPT_PATH], text=True).split()
    preset = arguments[arguments.index("train") + 1]
    overrides = [argument for argument in arguments if "=" in argument]
    assert choose_mesh_shape(gemjax.load_config(preset, overrides), node_count) == (node_count, 1)
