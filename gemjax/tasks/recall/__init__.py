"""The recall suite: tasks that each ask for a different kind of retrieval from memory."""

from gemjax.tasks.recall.pairs import ImagePairs, NoisyCues, OverwrittenPairs, PairedAssociates
from gemjax.tasks.recall.recency import RecencyJudgement
from gemjax.tasks.recall.shell_game import ShellGame
from gemjax.tasks.recall.streams import DistantCue, EventOrder, MarkedSymbol, RecallFirst

RECALL_TASKS = (
    RecallFirst,
    MarkedSymbol,
    PairedAssociates,
    EventOrder,
    DistantCue,
    OverwrittenPairs,
    NoisyCues,
    ImagePairs,
    ShellGame,
    RecencyJudgement,
)
