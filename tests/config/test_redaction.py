"""Recordings, exports, reports and tracker logs contain none of the user's directory names."""

import json
import shutil

import pytest
from analysed_runs import SWEEP_PATH
from helpers import STEPS_PER_UPDATE, load_quick_config, train_quietly

import gemjax
from gemjax.runs.trackers import TrackerGroup, TrackerRunInfo

PRIVATE_NAME = "private-directory"
ROOM_OUTLINE = {"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]]]}
ARENA = {
    "type": "FeatureCollection",
    "features": [{"type": "Feature", "properties": {"place": "room"}, "geometry": ROOM_OUTLINE}],
}
EMBEDDINGS = "place,feature0,feature1\nroom,0.5,-1.25\n"


@pytest.fixture(scope="module", autouse=True)
def small_reports():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gemjax.reports.comparison.MAX_EPISODE_COUNT", 40)
        patch.setattr("gemjax.reports.animation.MAX_FRAMES", 2)
        yield


@pytest.fixture(scope="module")
def arena_run(tmp_path_factory):
    """A run whose task reads two files. The run and the files are in a directory whose name has `PRIVATE_NAME`."""
    directory = tmp_path_factory.mktemp(PRIVATE_NAME)
    arena_path = directory / "plan.geojson"
    arena_path.write_text(json.dumps(ARENA))
    embeddings_path = directory / "odours.csv"
    embeddings_path.write_text(EMBEDDINGS)
    files = {"task.arena": str(arena_path), "task.embeddings": str(embeddings_path)}
    config = load_quick_config("task.id=Foraging-gemjax", f"train.steps={STEPS_PER_UPDATE}", "task.steps=8", files)
    train_quietly(config, directory / "run")
    return gemjax.load_run(directory / "run")


@pytest.fixture(scope="module")
def comparison_page(arena_run, tmp_path_factory):
    """A comparison of two runs with the same name and arena, and different embeddings."""
    other_path = shutil.copytree(arena_run.path, tmp_path_factory.mktemp(PRIVATE_NAME) / "run")
    (other_path / "inputs" / "embeddings.csv").write_text(EMBEDDINGS.replace("0.5", "0.7"))
    return gemjax.report(other_path, arena_run).read_text(encoding="utf-8")


@pytest.mark.long
@pytest.mark.parametrize("file_name", ["trials.nc", "trials.nwb"])
def test_recording_names_task_files_without_directories(arena_run, tmp_path, file_name):
    with gemjax.record(arena_run, episodes=2, out=tmp_path / file_name) as data:
        assert " embeddings: embeddings.csv " in data.attrs["config"]
    assert PRIVATE_NAME.encode() not in (tmp_path / file_name).read_bytes()


@pytest.mark.long
def test_export_contains_no_directory(arena_run, tmp_path):
    policy_path = arena_run.export(tmp_path / "policy.jax")
    assert PRIVATE_NAME.encode() not in policy_path.read_bytes()


@pytest.mark.long
def test_run_report_names_task_files_without_directories(arena_run, tmp_path):
    page = gemjax.report(arena_run, out=tmp_path / "page.html").read_text(encoding="utf-8")
    assert " embeddings: embeddings.csv " in page
    assert PRIVATE_NAME not in page


@pytest.mark.long
def test_comparison_numbers_equal_names_without_directories(comparison_page):
    assert "The runs are run, run (2)." in comparison_page
    assert PRIVATE_NAME not in comparison_page


@pytest.mark.long
def test_comparison_lists_only_task_files_with_different_contents(comparison_page):
    assert "<td>task.embeddings</td><td>embeddings.csv</td><td>embeddings.csv (2)</td>" in comparison_page
    assert "task.arena" not in comparison_page


def test_sweep_report_labels_swept_paths_without_directories(tmp_path):
    sweep_path = shutil.copytree(SWEEP_PATH, tmp_path / "sweep")
    header = json.loads((sweep_path / "sweep.json").read_text())
    source_paths = [f"/{PRIVATE_NAME}/source", f"{PRIVATE_NAME}/source"]
    header["plan"]["parameters.train.init_from.values"] = source_paths
    for index, point in enumerate(header["points"]):
        point["train.init_from"] = source_paths[index % 2]
    (sweep_path / "sweep.json").write_text(json.dumps(header))

    page_path = gemjax.report(sweep_path, format="svg")

    for path in (page_path, sweep_path / "report_figures" / "train-init-from.svg"):
        text = path.read_text(encoding="utf-8")
        assert "source (2)" in text
        assert PRIVATE_NAME not in text


@pytest.mark.long
@pytest.mark.parametrize(
    ("override", "log_pattern"),
    [("log.tensorboard=true", "tensorboard/*"), ("log.wandb=offline", "wandb/off*/*.wandb")],
    ids=["tensorboard", "wandb"],
)
def test_tracker_log_contains_no_directory(arena_run, tmp_path, monkeypatch, override, log_pattern):
    monkeypatch.delenv("WANDB_MODE", raising=False)
    run_directory = tmp_path / PRIVATE_NAME / "run"
    run_directory.mkdir(parents=True)
    monkeypatch.chdir(run_directory.parent)
    config = gemjax.load_config(arena_run.config, override, {"train.init_from": str(arena_run.path)})

    trackers = TrackerGroup(config, TrackerRunInfo(run_directory, run_id="run-id", start_step=0, is_in_sweep=False))
    trackers.finish_run(create_figures=dict, has_failed=False)

    [log_path] = run_directory.glob(log_pattern)
    assert b"embeddings.csv" in log_path.read_bytes()
    assert PRIVATE_NAME.encode() not in log_path.read_bytes()
