"""`gemjax list`."""

from gemjax.cli import main


def test_list_shows_presets_and_tasks(capsys):
    assert main(["list"]) == 0
    assert {"dms", "gymnax", "DMS-gemjax", "CartPole-v1"} <= set(capsys.readouterr().out.split())
