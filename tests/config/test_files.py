"""Reading config files as people save them, and refusing unsafe ones."""

import time

import pytest

import gemjax

CLEAN_FILE = (
    "# réglages\nextends: dms\nseed: 3\ntrain:\n  lr: 3e-4\n  steps: 1e6\nlog:\n  wandb: off\n  project: mémoire\n"
)
EQUIVALENT_FILES = {
    "byte order mark": b"\xef\xbb\xbf" + CLEAN_FILE.encode(),
    "utf-16": CLEAN_FILE.encode("utf-16"),
    "crlf": CLEAN_FILE.replace("\n", "\r\n"),
    "extra whitespace": CLEAN_FILE.replace("\n", "  \n\n").replace("seed:", "seed :  "),
    "other literals": CLEAN_FILE.replace("1e6", "1_000_000").replace("3e-4", "0.0003").replace("off", "false"),
    "dotted keys": CLEAN_FILE.replace("train:\n  lr", "train.lr").replace("  steps", "train.steps") + "eval:\n",
}
REFUSED_FILES = [
    ("seed: 1\nseed: 2\n", "line 2.*duplicate key"),
    ("train.lr: 1\ntrain:\n  lr: 2\n", "train.lr is set twice"),
    ("extends: config.yaml\n", "a cycle"),
    ("extends: dmz\n", "dmz.*nearest preset is 'dms'"),
    ("extends:\nseed: 1\n", "extends must name"),
    (
        "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 30)),
        "aliases",
    ),
    ("a: &a [*a]\n", "aliases"),
    ("a: " + "[" * 5000 + "]" * 5000, "depth"),
    ("#" * 300_000, "256 KiB"),
    ("seed: !!python/object/apply:os.getpid []\n", "constructor"),
    ("train:\n\tlr: 1\n", "line 2"),
    (CLEAN_FILE.encode("latin-1"), "UTF-8"),
    ("", "key: value"),
    ("train:\n  steps: 1,000\n", "train.steps"),
]


def load_file(directory, content):
    path = directory / "config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return gemjax.load_config(path)


def test_clean_file_gives_its_values(tmp_path):
    config = load_file(tmp_path, CLEAN_FILE)
    assert (config.train.lr, config.train.steps) == (3e-4, 10**6)
    assert (config.log.wandb, config.log.project) == ("off", "mémoire")


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_variant_equals_clean_file(variant, tmp_path):
    assert load_file(tmp_path, EQUIVALENT_FILES[variant]) == load_file(tmp_path, CLEAN_FILE)


@pytest.mark.parametrize("content, message", REFUSED_FILES, ids=lambda value: repr(value[:20]))
def test_unsafe_or_ambiguous_file_is_refused_quickly(content, message, tmp_path):
    start_time = time.process_time()
    with pytest.raises(gemjax.InputError, match=message):
        load_file(tmp_path, content)
    assert time.process_time() - start_time < 5
