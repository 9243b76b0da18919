"""The names that `dir(gemjax)` lists."""

import gemjax


def test_dir_lists_public_names():
    assert {"train", "load_run", "study", "agents"} <= set(dir(gemjax))


def test_dir_omits_internal_name():
    assert "exports" not in dir(gemjax)


def test_every_listed_name_resolves():
    assert [name for name in dir(gemjax) if not hasattr(gemjax, name)] == []
