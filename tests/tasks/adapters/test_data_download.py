"""Only training downloads the data that a task needs."""

import shutil
from pathlib import Path
from unittest import mock

import pytest
from helpers import STORED_DIRECTORY, train_quietly

import gemjax
from gemjax.config.formatting import to_yaml

MNIST_TASK = "task: {id: MNISTBandit-bsuite, max_steps_in_episode: 1, optimal_return: 1, fraction: 1.0}\n"


@pytest.fixture
def download_mnist(monkeypatch):
    """A failing mock of gymnax's download, on a machine where MNIST's files are missing."""
    download = mock.Mock(side_effect=OSError("offline"))
    is_file = Path.is_file
    monkeypatch.setattr("gymnax.utils.load_mnist.load_mnist", download)
    monkeypatch.setattr(Path, "is_file", lambda path: path.suffix != ".gz" and is_file(path))
    return download


@pytest.fixture
def mnist_run(download_mnist, tmp_path):
    """A stored run whose task has been replaced by one that needs MNIST."""
    directory = shutil.copytree(STORED_DIRECTORY / "9d23e11" / "mlp", tmp_path / "run")
    text = (directory / "config.yaml").read_text()
    (directory / "config.yaml").write_text(text[: text.index("task:")] + MNIST_TASK + text[text.index("agent:") :])
    return gemjax.load_run(directory)


def test_run_opens_without_download(mnist_run, download_mnist):
    assert mnist_run.metrics
    assert "MNISTBandit" in to_yaml(mnist_run.config)
    download_mnist.assert_not_called()


def test_evaluation_is_refused_without_download(mnist_run, download_mnist):
    with pytest.raises(gemjax.InputError, match="only training downloads"):
        gemjax.evaluate(mnist_run)
    download_mnist.assert_not_called()


def test_training_reports_failed_download(mnist_run, tmp_path):
    with pytest.raises(gemjax.InputError, match="offline"):
        train_quietly(mnist_run.config, tmp_path / "new")
