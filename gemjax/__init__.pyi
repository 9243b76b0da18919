from . import agents as agents
from . import memory as memory
from . import motivation as motivation
from . import spatial as spatial
from . import study as study
from . import tasks as tasks
from . import templates as templates
from . import timeline as timeline
from .analysis.recording import record as record
from .config.loading import load_config as load_config
from .evaluation.policy import Policy as Policy
from .findings.replication import replicate as replicate
from .fitting.fit import fit as fit
from .fitting.result import Fit as Fit
from .reports.build import report as report
from .runs.evaluation import evaluate as evaluate
from .runs.evaluation import vary as vary
from .runs.loop import train as train
from .runs.run import Run as Run
from .runs.run import load_run as load_run
from .runtime.errors import InputError as InputError
from .runtime.errors import RunError as RunError
from .sweeps.launch import sweep as sweep
from .sweeps.results import Sweep as Sweep
from .sweeps.results import load_sweep as load_sweep

__version__: str
