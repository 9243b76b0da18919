"""The match-to-sample tasks. One environment implements every variant, and its settings select which."""

from gemjax.tasks.dms.env import DMS, DMSAction, DMSPhase, DMSState
from gemjax.tasks.dms.player import IdealPlayer

__all__ = ["DMS", "DMSAction", "DMSPhase", "DMSState", "IdealPlayer"]
