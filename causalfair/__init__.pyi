from .criteria.groups import compare_models as compare_models
from .criteria.groups import group_metrics as group_metrics
from .criteria.impact_tables import impact_tables as impact_tables
from .criteria.scores import score_metrics as score_metrics
from .datasets import load_dataset as load_dataset
from .errors import CausalFairError as CausalFairError
from .errors import DataError as DataError
from .errors import GraphError as GraphError
from .errors import NotIdentifiedError as NotIdentifiedError
from .files.reading import open_table as open_table
from .files.reading import read_table as read_table
from .graph.description import describe_graph as describe_graph
from .graph.graph import CausalGraph as CausalGraph
from .inference.verdicts import Verdict as Verdict
from .matching.matcher import Matching as Matching
from .matching.matcher import match as match
from .matching.metrics import matched_metrics as matched_metrics
from .matching.sweep import matched_thresholds as matched_thresholds
from .results import Result as Result

__version__: str
