"""The claims of docs/tutorials/inspect-an-agent.md about the agent that its code trains."""

import contextlib
import math
import re
import tempfile
from pathlib import Path
from typing import Any

PAGE_PATH = Path(__file__).resolve().parents[3] / "docs" / "tutorials" / "inspect-an-agent.md"

BOUNDS: dict[str, tuple[float, float]] = {
    "accuracy": (0.9, 1.0),
    "content_lesion_accuracy": (0.4, 0.56),
    "slots_r2": (0.5, 1.0),
    "gaze_r2": (-math.inf, 0.1),
}
"""The lower and the upper bound of each measurement."""


def measure_tutorial() -> dict[str, float]:
    """Execute the tutorial's code in a temporary directory.

    Returns:
        The accuracy with no lesion and with the content layer erased in the delay, and the fraction of the sample
        colour's variance that is decoded from the slots and from the gaze.
    """
    code = "".join(re.findall("```python\n(.*?)```", PAGE_PATH.read_text(encoding="utf-8"), re.DOTALL))
    variables: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as working_directory, contextlib.chdir(working_directory):
        exec(code, variables)
        variables["data"].close()
    accuracy_by_lesion = {result["values"]["lesion"]: result["accuracy"]["mean"] for result in variables["results"]}
    return {
        "accuracy": accuracy_by_lesion["none"],
        "content_lesion_accuracy": accuracy_by_lesion["content@delay"],
        "slots_r2": variables["held"]["slots"],
        "gaze_r2": variables["held"]["gaze"],
    }
