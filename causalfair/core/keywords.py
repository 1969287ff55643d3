"""The keywords that analyses share, each declared once.

Docstrings, audit.toml, the flags and the API page all read `KEYWORDS`. This module imports nothing heavy,
since `--help` needs it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

from causalfair.core.errors import DataError
from causalfair.core.protocols import (
    Bands,
    Caliper,
    Distance,
    Effect,
    GraphLike,
    GroupChoice,
    Label,
    Learner,
    MissingCodes,
    Names,
    Orders,
    Paths,
    Positive,
    Scale,
    TableLike,
    Target,
    Tiers,
)


class Form(Enum):
    """What a keyword's value is. That settles how a flag spells it, and what audit.toml accepts."""

    COLUMN = "one column's name"
    COLUMNS = "columns' names"
    NAMES = "names of nodes or analyses"
    GROUPS = "one group's label or several"
    POSITIVE = "labels, or labels by column"
    BY_COLUMN = "a list of values for each column"
    BY_GROUP = "a number for each group"
    COLUMN_BY_GROUP = "a column's name for each group"
    WIDTHS = "a number, or one for each column"
    PATHS = "paths through a graph"
    WHOLE_NUMBER = "a whole number"
    NEIGHBOURS = "a whole number, or auto"
    NUMBER = "a number"
    SWITCH = "true or false"
    TEXT = "text"
    SENTENCES = "a list of texts"
    GRAPH = "a graph, or its file"
    TABLE = "a table, or its file"
    OBJECT = "a Python object"


@dataclass(frozen=True)
class Keyword:
    """One keyword. The first sentence of its `description` stands alone, as a flag's help.

    An audit refuses a keyword that `must_apply` if none of its analyses takes it, and one that `changes_the_table` if
    any of them does not. One that is not `at_top` goes only in an analysis's own table.
    """

    type: Any
    form: Form
    description: str
    at_top: bool = True
    must_apply: bool = False
    changes_the_table: bool = False

    @property
    def summary(self) -> str:
        return first_sentence(self.description)


def first_sentence(text: str) -> str:
    return text.partition(". ")[0].removesuffix(".") + "."


ROLES = {
    "data": Keyword(
        TableLike, Form.TABLE, "The table, one row a person. It may be of pandas, Polars, Arrow, DuckDB or Spark."
    ),
    "protected": Keyword(
        Names,
        Form.COLUMNS,
        "The column that holds the groups; several give their intersections. An intersection's label is a tuple.",
    ),
    "prediction": Keyword(str, Form.COLUMN, "The decision or score under audit."),
    "outcome": Keyword(
        str, Form.COLUMN, "What really happened; an audit with no prediction audits this, as it would pay."
    ),
    "covariates": Keyword(
        Names,
        Form.COLUMNS,
        "The columns that make people comparable. One that stands in for the group, such as a postcode, hides "
        "unfairness.",
    ),
    "graph": Keyword(
        GraphLike,
        Form.GRAPH,
        "The causal graph: a file, or text such as 'sex -> job -> pay; sex -> pay'. Anything that `CausalGraph` takes "
        "will do, and its observed nodes are columns.",
    ),
    "confounders": Keyword(
        Names, Form.COLUMNS, "In place of a graph: the columns that the group does not affect, such as age."
    ),
    "mediators": Keyword(
        Names,
        Form.COLUMNS,
        "In place of a graph: the columns that the group may affect, such as a job. No order is assumed among them.",
    ),
    "tiers": Keyword(
        Tiers,
        Form.OBJECT,
        "Lists of columns, earliest first. No arrow runs from a later tier to an earlier one.",
        at_top=False,
    ),
    "ignore": Keyword(
        Names,
        Form.COLUMNS,
        "Columns that discovery leaves out. Each of the others must be in a tier, since an omitted cause is a hidden "
        "one.",
        at_top=False,
    ),
    "focal": Keyword(
        GroupChoice,
        Form.GROUPS,
        "The group of concern, by default each group in turn; several are pooled. A gap is focal minus reference.",
    ),
    "reference": Keyword(
        GroupChoice, Form.GROUPS, "The group to compare with, by default the largest; several are pooled."
    ),
    "positive": Keyword(
        Positive,
        Form.POSITIVE,
        "The label or code that counts as yes; several; or one for each column named. 0/1, booleans, yes/no and "
        "true/false need none. It is never guessed.",
    ),
    "threshold": Keyword(float, Form.NUMBER, "A score at or above this is a positive decision."),
    "favourable": Keyword(
        bool,
        Form.SWITCH,
        "False if a yes, or a higher value, is bad for the person, as a risk flag is. It steers impact ratios and "
        "wording, never a gap's sign.",
    ),
    "given": Keyword(
        Names, Form.COLUMNS, "Permissible traits: parity is also judged among people who share them.", must_apply=True
    ),
    "by": Keyword(
        str,
        Form.COLUMN,
        "Also judge each job, requisition, branch or quarter that this column names, and pool them. It adds `strata`, "
        "the pooled terms, and the verdicts `pooled_parity` and `stratum_parity`.",
        must_apply=True,
    ),
    "scale": Keyword(
        Scale,
        Form.TEXT,
        "How a number is audited: linear, log to work on its logarithms, or logged if it holds them already. On "
        "logarithms a percent is 100(exp(gap) - 1), and a tolerance of 0.05 is about 5%.",
        must_apply=True,
    ),
    "anti_classification": Keyword(
        bool, Form.SWITCH, "Also demand the very same decision wherever the given traits are equal.", must_apply=True
    ),
    "features": Keyword(Names, Form.COLUMNS, "The columns on which the errors should not depend."),
    "stages": Keyword(
        Names, Form.COLUMNS, "The yes/no columns that say who passed each stage, in order.", must_apply=True
    ),
    "id": Keyword(str, Form.COLUMN, "The column that names each row in lists of people, in place of its position."),
}
MATCHING = {
    "exact": Keyword(Names, Form.COLUMNS, "Columns on which matches must be equal.", must_apply=True),
    "distance": Keyword(
        Distance,
        Form.TEXT,
        "How nearness is measured: auto, exact, mahalanobis, standardized or propensity. The first uses exact cells "
        "where nearly everyone has one, and else the labels that both groups share and a flexible propensity score. "
        "It and the last exclude people outside the other group's range.",
        must_apply=True,
    ),
    "neighbours": Keyword(
        int | Literal["auto"],
        Form.NEIGHBOURS,
        "Matches for each person, by default more in larger strata. A named distance takes 1. Every row within the "
        "last one's distance gets an equal weight, so row order cannot matter.",
        must_apply=True,
    ),
    "caliper": Keyword(
        Caliper,
        Form.WIDTHS,
        "The greatest distance in standard deviations, or the greatest difference in each column named.",
        must_apply=True,
    ),
    "effect": Keyword(Effect, Form.TEXT, "What a match chosen from the graph isolates: direct or total."),
    "target": Keyword(Target, Form.TEXT, "Whose covariates an estimate averages over: focal, reference or all."),
    "replace": Keyword(
        bool, Form.SWITCH, "Whether one person may be the match of several. If not, the closest go first.", at_top=False
    ),
    "optimal": Keyword(bool, Form.SWITCH, "Without replacement, make the total distance least.", at_top=False),
    "bias_correction": Keyword(
        bool,
        Form.SWITCH,
        "Remove what the differences in covariates that matching leaves predict, by cross-fitted models.",
        at_top=False,
    ),
}
PATHS = {
    "resolving": Keyword(Names, Form.NAMES, "Nodes that make the paths through them fair.", must_apply=True),
    "unfair": Keyword(
        Paths, Form.PATHS, "The unfair paths, each like 'sex -> job -> pay'. All others are fair.", must_apply=True
    ),
}
SELECTION = {
    "population_shares": Keyword(
        Mapping[Label, float], Form.BY_GROUP, "Each group's share of the population, or its count."
    ),
    "known_probability": Keyword(
        Mapping[Label, float], Form.BY_GROUP, "A chance of selection that is known to occur in each group named."
    ),
    "deterministic": Keyword(bool, Form.SWITCH, "Selection follows a fixed rule, so that some people are sure of it."),
    "selected": Keyword(str, Form.COLUMN, "In a table of the whole population, the column that marks those selected."),
}
BOUNDS = {
    "gamma": Keyword(
        float,
        Form.NUMBER,
        "How far the unseen may differ from the seen, as an odds ratio of 1 or more. The default is the worst case.",
        must_apply=True,
    ),
}
TABLE = {
    "counts": Keyword(
        str,
        Form.COLUMN,
        "The column that says how many people each row stands for. Results equal those of the expanded table.",
        changes_the_table=True,
    ),
    "weights": Keyword(str, Form.COLUMN, "The column of sampling weights, on any scale.", changes_the_table=True),
    "cluster": Keyword(
        str, Form.COLUMN, "A column whose value rows share when they are not independent.", changes_the_table=True
    ),
    "categorical": Keyword(Names, Form.COLUMNS, "Columns whose numbers are codes."),
    "ordered": Keyword(Orders, Form.BY_COLUMN, "The levels of each column named, lowest first."),
    "missing": Keyword(
        MissingCodes, Form.BY_COLUMN, "The codes that mean unknown in each column named.", changes_the_table=True
    ),
    "bands": Keyword(
        Bands,
        Form.BY_COLUMN,
        "The edges at which each number or date named is cut into groups. 40 falls in the band that starts at 40, and "
        "the labels read 'under 40', '40 to under 55' and '55 or over'.",
        changes_the_table=True,
    ),
    "sample": Keyword(int, Form.WHOLE_NUMBER, "Work on a seeded, stratified sample of this many rows."),
}
INFERENCE = {
    "learner": Keyword(
        Learner,
        Form.OBJECT,
        "A scikit-learn estimator or pipeline in place of the default models. With `weights`, it must take them.",
    ),
    "alpha": Keyword(float, Form.NUMBER, "One minus the confidence of intervals and verdicts, by default 0.05."),
    "tolerance": Keyword(
        float,
        Form.NUMBER,
        "The largest gap that does not matter, in the column's own units. The default is a fifth of min(p, 1 - p) for "
        "a rate p, up to 0.02, and 0.05 of its spread for a number, up to 2% of its median.",
    ),
    "seed": Keyword(int, Form.WHOLE_NUMBER, "For every random step, by default 0. It hardly moves an estimate."),
}
FILE = {
    "encoding": Keyword(str, Form.TEXT, "The file's encoding, such as cp1251, if it is misread."),
    "delimiter": Keyword(str, Form.TEXT, "What separates the file's cells, if it is misread."),
    "decimal": Keyword(Literal[".", ","], Form.TEXT, "The decimal mark, '.' or ','."),
    "day_first": Keyword(bool, Form.SWITCH, "Whether a date such as 01/02/2024 starts with the day."),
    "sheet": Keyword(str, Form.TEXT, "The sheet of a workbook."),
    "skip_rows": Keyword(int, Form.WHOLE_NUMBER, "How many rows stand above the header."),
    "skip_footer": Keyword(int, Form.WHOLE_NUMBER, "How many filled rows, such as totals, stand under the table."),
}
AUDIT = {
    "only": Keyword(Names, Form.NAMES, "Run these analyses alone."),
    "skip": Keyword(Names, Form.NAMES, "Leave these analyses out."),
    "also": Keyword(Names, Form.NAMES, "Also run these analyses, which run only on request."),
    "title": Keyword(str, Form.TEXT, "The report's title."),
    "caveats": Keyword(list[str], Form.SENTENCES, "Sentences for the report's list of what the audit does not show."),
    "min_group": Keyword(int, Form.WHOLE_NUMBER, "Withhold what rests on fewer people, by default 5; 1 shows all."),
}
KEYWORDS = ROLES | MATCHING | PATHS | SELECTION | BOUNDS | TABLE | INFERENCE | AUDIT | FILE


def refuse_keywords(keywords: Mapping[str, object], reason: str) -> None:
    """Refuse the first of these keywords that was given. None and empty collections stand for not given."""
    for name, value in keywords.items():
        if value is not None and not (isinstance(value, tuple | list | dict) and len(value) == 0):
            raise DataError(f"{name}= cannot be used here: {reason}. Leave it out.")
