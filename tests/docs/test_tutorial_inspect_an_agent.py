"""The code of the tutorial "Inspect an agent" runs, with a small agent and one update."""

import contextlib
import re
from unittest import mock

import numpy as np
import pytest
from helpers import REPOSITORY_DIRECTORY, SMALL_OVERRIDES, STEPS_PER_UPDATE

import gemjax

pytestmark = pytest.mark.long

PAGE_PATH = REPOSITORY_DIRECTORY / "docs" / "tutorials" / "inspect-an-agent.md"
TINY_OVERRIDES = [
    *SMALL_OVERRIDES,
    "devices=1",
    f"train.steps={STEPS_PER_UPDATE}",
    *(f"agent.{part}.enabled=false" for part in ("timeline", "sgm", "deliberation", "replay")),
]
EPISODE_COUNT = 200  # the minimum for `study.decode`


def limit_episodes(function):
    return lambda *arguments, **options: function(*arguments, **options | {"episodes": EPISODE_COUNT})


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.fixture(scope="module")
def tutorial_globals(working_directory):
    """The variables that the tutorial's code defines."""
    code = "".join(re.findall("```python\n(.*?)```", PAGE_PATH.read_text(encoding="utf-8"), re.DOTALL))
    load_config = gemjax.load_config
    variables = {}
    with (
        contextlib.chdir(working_directory),
        mock.patch.object(gemjax, "load_config", lambda *arguments: load_config(*arguments, TINY_OVERRIDES)),
        mock.patch.object(gemjax, "vary", limit_episodes(gemjax.vary)),
        mock.patch.object(gemjax, "record", limit_episodes(gemjax.record)),
    ):
        exec(code, variables)
    with variables["data"]:
        yield variables


@pytest.mark.usefixtures("tutorial_globals")
def test_tutorial_trains_gem_in_the_directory_that_it_names(working_directory):
    assert gemjax.load_run(working_directory / "runs" / "tutorial").config.agent.kind == "gem"


def test_tutorial_scores_each_lesion(tutorial_globals):
    results = tutorial_globals["results"]
    assert [result["values"]["lesion"] for result in results] == ["none", "content@delay", "gaze"]
    assert all(0 < result["accuracy"]["mean"] < 1 for result in results)


@pytest.mark.usefixtures("tutorial_globals")
def test_tutorial_saves_its_figure(working_directory):
    assert (working_directory / "lesions.png").stat().st_size > 1000


def test_tutorial_decodes_both_layers(tutorial_globals):
    scores = tutorial_globals["held"]
    assert list(scores) == ["slots", "gaze"]
    assert np.isfinite(list(scores.values())).all()


def test_decoded_step_is_in_the_delay(tutorial_globals):
    data = tutorial_globals["data"]
    delay_phase = data.attrs["phases"].split().index("delay")
    assert (data.phase.sel(time=5) == delay_phase).all()
