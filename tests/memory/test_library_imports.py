"""The timeline and the prediction templates can be used without the trainer."""

import subprocess
import sys

import pytest
from helpers import TIMEOUT_SECONDS

PROGRAM = """
import sys
from gemjax.templates import Templates, read
from gemjax.timeline import Associations, Timeline
print([name for name in sys.modules if name.startswith(("gemjax.training", "gymnax"))])
"""


@pytest.mark.long
def test_timeline_and_templates_import_neither_trainer_nor_gymnax():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=TIMEOUT_SECONDS)
    assert output.strip() == "[]"
