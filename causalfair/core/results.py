"""What every analysis returns."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from causalfair.core import plotting
from causalfair.core.escaping import printable
from causalfair.core.findings import JudgedGap
from causalfair.core.inference import BoundedEstimate, Estimate, Unit, Verdict
from causalfair.core.protocols import Label
from causalfair.core.wording import label_text, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TIDY_COLUMNS = ["term", "group", "estimate", "std_error", "ci_low", "ci_high", "p_value"]
BOUND_COLUMNS = ["bound_low", "bound_high"]
SHOWN_ROWS = 24  # of a printed or drawn table, so that it fits a screen


class FrozenDict[Key, Value](dict[Key, Value]):
    """A dict that cannot be changed."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("Results cannot be changed. Copy this part with dict().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


@dataclass(frozen=True)
class Rows:
    """Where the input went, in people: `used` and the values of `excluded` add up to it.

    `partly_used` counts those among `used` whom only some of the terms could use.
    """

    used: int = 0
    excluded: Mapping[str, int] = field(default_factory=dict)
    partly_used: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("excluded", "partly_used"):
            reasons = {reason: int(count) for reason, count in getattr(self, name).items() if count}
            object.__setattr__(self, name, FrozenDict(reasons))

    @property
    def total(self) -> int:
        """The number of people in the input."""
        return self.used + sum(self.excluded.values())

    def __str__(self) -> str:
        parts = [f"{self.used:,} of {self.total:,} rows used"]
        parts += [f"{count:,} excluded ({reason})" for reason, count in self.excluded.items()]
        parts += [f"{count:,} used in part ({reason})" for reason, count in self.partly_used.items()]
        return "; ".join(parts) + "."


def tabulate(estimates: Iterable[Estimate], alpha: float) -> pd.DataFrame:
    """The tidy table of some estimates, with pointwise intervals. It has bounds only if some term is bounded."""
    terms = list(estimates)
    numbers = [(term.value, term.std_error, *term.interval(alpha), term.p_value) for term in terms]
    own_names = dict.fromkeys(name for term in terms for name in term.extra)
    table = pd.DataFrame(
        {
            "term": [term.term for term in terms],
            "group": pd.Series([term.group for term in terms], dtype=object),
            **dict(zip(TIDY_COLUMNS[2:], np.array(numbers, dtype=float).reshape(-1, 5).T, strict=True)),
            **{name: [term.extra.get(name) for term in terms] for name in own_names},
            "note": [term.note for term in terms],
        }
    )
    ends = {row: term for row, term in enumerate(terms) if isinstance(term, BoundedEstimate)}
    if ends:
        table.loc[list(ends), "estimate"] = math.nan
        after = len(TIDY_COLUMNS)
        table.insert(after, "bound_low", pd.Series({row: term.lower.value for row, term in ends.items()}, dtype=float))
        table.insert(
            after + 1, "bound_high", pd.Series({row: term.upper.value for row, term in ends.items()}, dtype=float)
        )
    return table


def estimate_fields(estimates: Iterable[Estimate], alpha: float) -> dict[str, Any]:
    """The fields of a result that its estimates give."""
    terms = list(estimates)
    return {"_table": tabulate(terms, alpha), "units": {term.term: term.unit for term in terms if term.defined}}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Result:
    """The immutable outcome of one analysis.

    `verdicts` maps each criterion to its `Verdict`, and `reasons` to the sentences that explain it. A verdict is
    the worst of `group_verdicts[criterion]`, where groups are compared. `remarks` are further findings.
    `assumptions` says what must hold for the causal reading and whom the estimates describe. `rows` accounts for
    the input, `columns` gives the kind taken for each column, `blanks` counts the blanks in each, `notes` flags
    what looked odd in them, `details` holds supporting tables by title, and `units` gives each term's unit.
    """

    analysis: str
    title: str
    _table: pd.DataFrame
    units: Mapping[str, Unit] = field(default_factory=dict)
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)
    group_verdicts: Mapping[str, Mapping[Label, Verdict]] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    rows: Rows = field(default_factory=Rows)
    columns: Mapping[str, str] = field(default_factory=dict)
    blanks: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    details: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    _judged: tuple[JudgedGap, ...] = ()

    def __post_init__(self) -> None:
        for name in ("units", "verdicts", "reasons", "columns", "blanks", "details", "settings"):
            object.__setattr__(self, name, FrozenDict(getattr(self, name)))
        by_group = {criterion: FrozenDict(self.group_verdicts.get(criterion, {})) for criterion in self.verdicts}
        object.__setattr__(self, "group_verdicts", FrozenDict(by_group))

    @property
    def findings(self) -> tuple[str, ...]:
        """Everything found, in plain sentences, each said once."""
        return tuple(dict.fromkeys([*self.reasons.values(), *self.remarks]))

    def tidy(self) -> pd.DataFrame:
        """One row a term and group, with pointwise intervals. An undefined value is NaN, with a `note`.

        A term that is only bounded has `bound_low` and `bound_high` in place of an `estimate`, and an interval that
        covers the true value wherever it lies between them.
        """
        return self._table.copy()

    def headline(self) -> pd.DataFrame:
        """The few rows of `tidy()` that a reader should see first."""
        return self.tidy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the main estimates with their intervals."""
        return plotting.forest(self.headline().head(SHOWN_ROWS), ax)

    def figures(self) -> dict[str, Callable[[Axes], Axes]]:
        """The plots that a report shows: each caption with a function that draws on given axes."""
        return {self.title: self.plot}

    def to_dict(self) -> dict[str, Any]:
        """The whole result as strict JSON values: what is undefined or infinite is None."""
        parts = {
            "analysis": self.analysis,
            "title": self.title,
            "settings": self.settings,
            "verdicts": self.verdicts,
            "reasons": self.reasons,
            "group_verdicts": self.group_verdicts,
            "remarks": self.remarks,
            "estimates": self._table,
            "assumptions": self.assumptions,
            "rows": vars(self.rows),
            "columns": self.columns,
            "blanks": self.blanks,
            "notes": self.notes,
            "details": self.details,
        }
        return {name: jsonable(part) for name, part in parts.items()}

    def _overview(self) -> pd.DataFrame | None:
        """A table that a report shows in place of the headline, where the terms are no estimates."""
        return None

    def _columns_to_name(self) -> dict[str, list[str]]:
        """Lists of columns, the most telling first, for the braces in the words that `Reporting.picture` gives."""
        return {}

    def _people_compared(self) -> dict[Label, int]:
        """For each group whose figures rest on only some people, the number on the side that has fewer."""
        return {}

    def _people_behind_reasons(self) -> dict[str, int]:
        """For each criterion whose sentences quote a figure of only some people, their number."""
        return {}

    def _opening(self) -> list[str]:
        verdicts = [
            f"{criterion}: {verdict}. {self.reasons.get(criterion, '')}".rstrip()
            for criterion, verdict in self.verdicts.items()
        ]
        return [*verdicts, *self.remarks]

    def _closing(self, hidden: int) -> list[str]:
        lines = []
        if hidden:
            lines.append(f"tidy() has {hidden:,} more rows.")
        if self.rows.total:
            lines.append(str(self.rows))
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Assumes: {assumption}" for assumption in self.assumptions]
        return lines

    def _shown(self) -> tuple[pd.DataFrame, int]:
        """The table to print, as text, and the number of rows that it leaves out."""
        shown = self.headline().head(SHOWN_ROWS)
        wanted = ("term", "group", "estimate", *BOUND_COLUMNS, "ci_low", "ci_high")
        names = [name for name in wanted if name in shown and shown[name].notna().any()]
        text = shown[names].map(cell_text)
        if "bound_low" in text:
            # A row has an estimate or bounds, and lacks nothing for want of the other.
            is_bounded = shown["bound_low"].notna()
            text.loc[~is_bounded, BOUND_COLUMNS] = ""
            if "estimate" in text:
                text.loc[is_bounded, "estimate"] = ""
        return text, len(self._table) - len(shown)

    def __str__(self) -> str:
        shown, hidden = self._shown()
        table = ["", *shown.to_string(index=False).split("\n"), ""] if len(shown) else []
        return "\n".join(map(printable, [self.title, *self._opening(), *table, *self._closing(hidden)]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        shown, hidden = self._shown()
        opening = "".join(f"<p>{escape(line)}</p>" for line in self._opening())
        closing = "".join(f"<li>{escape(line)}</li>" for line in self._closing(hidden))
        table = shown.to_html(index=False, border=0) if len(shown) else ""
        body = f"<h4>{escape(self.title)}</h4>{opening}{table}<ul>{closing}</ul>"
        # The classes keep a notebook from reading users' dollar signs as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def cell_text(value: object) -> str:
    """A table's cell as people read it."""
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return number(value)
    return printable(label_text(value))


def jsonable(value: object) -> Any:
    """Any part of a result as strict JSON values."""
    if isinstance(value, pd.DataFrame):
        return jsonable(value.to_dict("records"))
    if isinstance(value, Mapping):
        return {label_text(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [jsonable(item) for item in value]
    if isinstance(value, set | frozenset):
        return jsonable(sorted(value, key=str))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    return None if value is None or value is pd.NA else str(value)
