"""A failed write of an output file names its cause, leaves no partial file, and keeps the previous output."""

import contextlib
import errno
import os
import resource
import shutil

import pytest
import xarray as xr
from directory_contents import read_files
from helpers import STORED_DIRECTORY

import gemjax
from gemjax import study
from gemjax.evaluation import export

pytestmark = pytest.mark.shared_programs

CAUSE = os.strerror(errno.EFBIG)


@contextlib.contextmanager
def limit_file_size(byte_count):
    """Make writes beyond `byte_count` fail in the kernel, as on a full disk. This needs no privileges."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.mark.parametrize("byte_count", [0, 20_000])
def test_failed_netcdf_write_keeps_previous_file(byte_count, reference_run, tmp_path, monkeypatch):
    gemjax.record(reference_run, episodes=4, out=tmp_path / "trials.nc").close()
    expected_files = read_files(tmp_path)
    write_netcdf = xr.Dataset.to_netcdf
    with contextlib.ExitStack() as stack:

        def write_with_limit(*args, **options):
            stack.enter_context(limit_file_size(byte_count))  # only now, so that jax's compilation cache is unaffected
            return write_netcdf(*args, **options)

        monkeypatch.setattr(xr.Dataset, "to_netcdf", write_with_limit)
        with pytest.raises(gemjax.RunError, match=rf"trials\.nc: {CAUSE}\.$"):
            gemjax.record(reference_run, episodes=4, out=tmp_path / "trials.nc")
    assert read_files(tmp_path) == expected_files


@pytest.mark.long
@pytest.mark.parametrize("byte_count", [0, 20_000])
def test_failed_nwb_write_keeps_previous_file(byte_count, reference_run, tmp_path):
    recording = gemjax.record(reference_run, episodes=4, out=tmp_path / "trials.nwb")
    expected_files = read_files(tmp_path)
    with pytest.raises(gemjax.RunError, match=rf"trials\.nwb: {CAUSE}\.$"), limit_file_size(byte_count):
        study.to_nwb(recording, tmp_path / "trials.nwb")
    assert read_files(tmp_path) == expected_files


def test_failed_export_keeps_previous_file(reference_run, tmp_path, monkeypatch):
    previous_bytes = reference_run.export(tmp_path / "policy.jax").read_bytes()
    monkeypatch.setattr(export, "serialise_policy", lambda policy: previous_bytes + b"changed")
    with pytest.raises(gemjax.RunError, match=rf"policy\.jax: {CAUSE}\.$"), limit_file_size(1000):
        reference_run.export(tmp_path / "policy.jax")
    assert read_files(tmp_path) == {"policy.jax": previous_bytes}


def test_failed_report_keeps_previous_page_and_figures(tmp_path):
    sweep_path = shutil.copytree(STORED_DIRECTORY / "sweep-format-1", tmp_path / "sweep")
    page_bytes = gemjax.report(sweep_path, format="svg").stat().st_size
    expected_files = read_files(sweep_path)
    with pytest.raises(gemjax.RunError, match=rf"report\.html: {CAUSE}\.$"), limit_file_size(page_bytes - 2000):
        gemjax.report(sweep_path, format="svg")
    assert read_files(sweep_path) == expected_files
