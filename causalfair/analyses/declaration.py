"""How an analysis declares itself, once and beside its code.

The spec, the plan, the commands, the report, the API page and the calibration's test all read these declarations.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, cached_property
from inspect import Parameter
from typing import Any, Literal

import causalfair
from causalfair.analyses.offer import Finished, Offer
from causalfair.core.keywords import KEYWORDS, Form
from causalfair.core.public import parameters, public
from causalfair.core.results import Result
from causalfair.methods.learnt_graphs import allowing_for_learnt_graphs

RAW_GAP_LIMIT = "A raw gap shows that groups differ, not why."
GRAPH_LIMIT = "Findings about causes hold only if the graph is right, and data can never prove a graph."


class Topic(Enum):
    """The parts of a report, in its order, from the raw gap to its causes and then to the assumptions."""

    RAW_GAPS = "Overall"
    COMPARABLE_PEOPLE = "Like for like"
    PATHS = "By the causal graph"
    COUNTERFACTUALS = "For the same person"
    BOUNDS = "Allowing for what is unseen"
    ERRORS = "Errors"
    SELECTION = "Selection"
    GRAPH_CHECKS = "Checks of the graph"
    SUBJECTIVE = "Subjective fairness"
    DECISIONS = "Decisions"
    CHANGES = "Changes between audits"


@dataclass(frozen=True)
class NextStep:
    """What to do about a finding, in words for whoever decides. `how` is the flag, key or call for the analyst."""

    text: str
    how: str = ""


@dataclass(frozen=True, kw_only=True)
class Reporting:
    """How a report presents a result. The defaults suit a plain table of estimates.

    Whatever it declares, each of its verdicts reaches the report's summary, and each that is no pass gets a next step.
    """

    is_main: bool = False  # it speaks for its topic in the summary
    # The terms that the summary's picture draws, in order, each with its words. These may hold {group}, {reference}
    # and the keys of the result's `_columns_to_name`. Without them, a main analysis shows its first verdict's gaps.
    picture: Mapping[str, str] = field(default_factory=dict)
    parts: Sequence[str] = ()  # those of the picture's terms that add up to the raw gap
    # By `criterion.verdict` or by `verdict`, in place of the step that its topic has.
    next_steps: Mapping[str, NextStep] = field(default_factory=dict)
    glossary: Mapping[str, str] = field(default_factory=dict)  # its own technical words, each with its meaning
    omitted_details: Sequence[str] = ()  # supporting tables that answer no question, which the page leaves out
    checks_assumptions: bool = False  # its verdicts are tallied apart from those on fairness
    limit: str = ""  # a sentence for "What this does not show"
    if_violated: str = ""  # a sentence that then goes before all the limits
    legend: str = ""  # how to read its terms
    criterion_words: Mapping[str, str] = field(default_factory=dict)
    term_words: Mapping[str, str] = field(default_factory=dict)
    figures: Literal["plots", "graph first", "none"] = "plots"
    shows_details: bool = False  # its supporting tables are the answer, in place of its estimates


@dataclass(frozen=True)
class FollowUp:
    """A method of the result, which a key of that name asks for. The key is true, or else the method's argument."""

    question: str
    takes: type = bool
    reporting: Reporting = Reporting()


def _takes_roles_as_given(offer: Offer) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class InAudit:
    """When an audit runs an analysis, and with what. By default it runs once its required keywords are given."""

    place: int = 100  # among the analyses of its topic
    on_request: bool = False  # it runs only if the spec has its table
    roles: Callable[[Offer], None] = _takes_roles_as_given  # changes what the offer inherits
    applies: Callable[[Offer], bool] = lambda offer: True  # if not, the audit does not mention it
    # Asked when its turn comes, with the analyses that have run. It may add to what the offer inherits.
    is_called_for: Callable[[Offer, Mapping[str, Finished]], bool] = lambda offer, earlier: True
    lacks: Callable[[Offer], str] = lambda offer: ""  # what it needs beyond its required keywords, in words
    is_incidental: Callable[[Offer], bool] = lambda offer: False  # its failure does not end the audit
    audits: str = "prediction"  # the keyword with the column under audit
    takes_tolerance: bool = False  # its tolerance is in that column's units
    positive_for: str = ""  # the keyword with the only column to which it applies `positive`
    forms: Mapping[str, Form] = field(default_factory=dict)  # of its own keywords that name columns or files
    criteria: Callable[[Offer], Sequence[str]] = lambda offer: ()  # not estimable if the graph identifies nothing
    if_empty: str = ""  # what it needs, if its result has no rows
    follow_ups: Mapping[str, FollowUp] = field(default_factory=dict)
    # The reviews whose drafted spec has its table, each with examples of the keys to offer there.
    drafts: Mapping[str, Mapping[str, object]] = field(default_factory=dict)


@dataclass(frozen=True)
class Analysis:
    """One analysis. Sampled `verdicts` must be calibrated; exact ones follow from the input by definition."""

    name: str
    function: Callable[..., Result]
    question: str
    topic: Topic
    verdicts: Literal["sampled", "exact", "none"]
    in_audit: InAudit | None
    reporting: Reporting

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return parameters(self.function)

    @property
    def table_parameter(self) -> str:
        return "data" if "data" in self.parameters else next(iter(self.parameters))

    @cached_property
    def keywords(self) -> dict[str, Parameter]:
        """What a spec may set: every parameter but the table and the model."""
        return {key: each for key, each in self.parameters.items() if key not in (self.table_parameter, "model")}

    def form(self, key: str) -> Form | None:
        if self.in_audit is not None and key in self.in_audit.forms:
            return self.in_audit.forms[key]
        return KEYWORDS[key].form if key in KEYWORDS else None


_DECLARED: dict[str, Analysis] = {}


def analysis[Public: Callable[..., Any]](
    question: str,
    topic: Topic,
    *,
    verdicts: Literal["sampled", "exact", "none"] = "sampled",
    in_audit: InAudit | None = None,
    reporting: Reporting | None = None,
    name: str = "",
) -> Callable[[Public], Public]:
    """Declare a public function as the analysis that answers a `question`. Without `in_audit`, no audit runs it."""

    def declare(function: Public) -> Public:
        shown = reporting or Reporting()
        rests_on_graph = "graph" in parameters(function) and verdicts != "none" and not shown.checks_assumptions
        completed = public(allowing_for_learnt_graphs(function) if rests_on_graph else function)
        own_name = name or function.__name__
        _DECLARED[own_name] = Analysis(own_name, completed, question, topic, verdicts, in_audit, shown)
        return completed

    return declare


@cache
def declared() -> dict[str, Analysis]:
    """Every exported analysis by name, in the order of a report."""
    # Classes are left alone, since some import scikit-learn, which is slow.
    functions = [name for name in dir(causalfair) if name.islower()]
    for name in functions:
        getattr(causalfair, name)  # loading a function declares it
    exported = [_DECLARED[name] for name in functions if name in _DECLARED]
    return {each.name: each for each in sorted(exported, key=_order)}


def _order(each: Analysis) -> tuple[Any, ...]:
    return list(Topic).index(each.topic), (each.in_audit or InAudit()).place, each.name


def audited_analyses() -> dict[str, tuple[Analysis, InAudit]]:
    """Those that an audit can run."""
    return {name: (each, each.in_audit) for name, each in declared().items() if each.in_audit is not None}
