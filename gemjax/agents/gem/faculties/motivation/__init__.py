"""GEM's goal-driven system: drives, cue values, dopamine and the goal gate. See docs/explanation/motivation.md."""

from gemjax.agents.gem.faculties.motivation.dopamine import Predictor
from gemjax.agents.gem.faculties.motivation.faculty import MotivationFaculty
from gemjax.agents.gem.faculties.motivation.gating import Gate, Outlook, Search
from gemjax.agents.gem.faculties.motivation.state import MotivationOutput, MotivationState, PursuitState
from gemjax.agents.gem.faculties.motivation.values import Cues, Valuer

__all__ = [
    "Cues",
    "Gate",
    "MotivationFaculty",
    "MotivationOutput",
    "MotivationState",
    "Outlook",
    "Predictor",
    "PursuitState",
    "Search",
    "Valuer",
]
