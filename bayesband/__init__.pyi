# The public names, and where each is loaded from.
from . import gallery as gallery
from . import plots as plots
from .actions.ball import Ball as Ball
from .actions.paths import Paths as Paths
from .agent.agent import Agent as Agent
from .bounds.check import check_bound as check_bound
from .bounds.report import BoundReport as BoundReport
from .core.policy import Policy as Policy
from .errors import BayesbandError as BayesbandError
from .errors import DatabaseError as DatabaseError
from .errors import DataError as DataError
from .errors import DataWarning as DataWarning
from .errors import InferenceWarning as InferenceWarning
from .errors import LimitError as LimitError
from .errors import ModelError as ModelError
from .errors import ModelWarning as ModelWarning
from .information.belief import Belief as Belief
from .information.dataset import estimate_information as estimate_information
from .information.decision import Decision as Decision
from .information.stopping import StoppingRule as StoppingRule
from .model.bandit import Bandit as Bandit
from .model.drift.steps import Redraw as Redraw
from .policies.baselines import KLUCB as KLUCB
from .policies.baselines import UCB1 as UCB1
from .policies.baselines import EpsilonGreedy as EpsilonGreedy
from .policies.floor import Floor as Floor
from .policies.top_two import TopTwo as TopTwo
from .posteriors.engines import ADVI as ADVI
from .posteriors.engines import NUTS as NUTS
from .posteriors.engines import SMC as SMC
from .posteriors.engines import Laplace as Laplace
from .simulation.simulate import simulate as simulate
from .studies import run_study as run_study

__version__: str
