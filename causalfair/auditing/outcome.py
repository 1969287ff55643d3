"""What an audit returns."""

import hashlib
import json
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from html import escape
from importlib import metadata
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

import causalfair
from causalfair.auditing.spec import VERSION, Spec, is_file
from causalfair.core.errors import check_choice
from causalfair.core.inference import Verdict, worst
from causalfair.core.keywords import Form
from causalfair.core.public import public
from causalfair.core.results import FrozenDict, Result, jsonable
from causalfair.core.wording import joined
from causalfair.inputs.files.parquet import live_files
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.tables import as_names, column_names, select_columns
from causalfair.inputs.tables.frames import is_lazy
from causalfair.report.census import Headcount
from causalfair.report.sections import arrange
from causalfair.report.summary import Summary, summarise
from causalfair.report.terminal import terminal_text
from causalfair.report.withholding import checked_min_group, withheld, without_values
from causalfair.report.words import Words

JSON_VERSION = 1
_UNNAMED_DATA = "data.csv"  # stands for a table that came from no file
_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "networkx", "statsmodels", "duckdb")


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """`results` maps each analysis that ran to its `Result`, and `skipped` maps the others to the reason.

    The results hold everything. The text, the JSON and the page withhold what rests on under `min_group` people.
    """

    results: Mapping[str, Result]
    skipped: Mapping[str, str]
    _spec: Spec
    graph: CausalGraph | None
    _source: Any
    _headcounts: Mapping[str, Headcount]
    _stopped: Sequence[str]  # those among the skipped that met a limit
    _date: date = field(default_factory=date.today)
    _own_graphs: dict[str, CausalGraph] = field(default_factory=dict)  # of the analyses whose tables name a file

    def __post_init__(self) -> None:
        for name in ("results", "skipped"):
            object.__setattr__(self, name, FrozenDict(getattr(self, name)))
        # Read now, since the files may have changed by the time that the page is made.
        for name, table in self._spec.tables.items():
            if is_file(table.get("graph"), Form.GRAPH):
                self._own_graphs[name] = CausalGraph.read(self._spec.path(table["graph"]))

    @property
    def title(self) -> str:
        """The spec's title, or else one that names the audited and the protected columns."""
        shared = self._spec.shared
        words = Words(shared)
        subject = words.column(shared.get("prediction", shared.get("outcome", "the table")))
        groups = joined(map(words.column, as_names(shared.get("protected")))) or "group"
        return str(shared.get("title") or f"Fairness audit of {subject} by {groups}")

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """Every verdict, under `analysis.criterion`."""
        return {
            f"{name}.{criterion}": verdict
            for name, result in self.results.items()
            for criterion, verdict in result.verdicts.items()
        }

    @public
    def worst(self, criteria: Iterable[str] = ()) -> Verdict:
        """The worst verdict of all, or of some analyses, criteria or `analysis.criterion` pairs.

        An analysis that met a limit counts as `not_estimable`, unless only other analyses are named.

        Parameters
        ----------
        criteria
            What to count, as for `--criteria`. By default everything.
        """
        names, verdicts = as_names(criteria), self.verdicts
        known = dict.fromkeys([*(part for key in verdicts for part in (*key.split("."), key)), *self._stopped])
        for name in names:
            if name.partition(".")[0] not in self._stopped:
                check_choice("criteria", name, known)
        found = [own for key, own in verdicts.items() if not names or {key, *key.split(".")} & set(names)]
        if self._stopped and (not names or any(name.partition(".")[0] not in self.results for name in names)):
            found.append(Verdict.NOT_ESTIMABLE)
        return worst(found)

    def tidy(self) -> pd.DataFrame:
        """Every estimate, with an `analysis` column."""
        parts = [result.tidy().assign(analysis=name) for name, result in self.results.items()]
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        """The audit as strict JSON values."""
        return {
            "version": JSON_VERSION,
            "title": self.title,
            "verdicts": jsonable(self.verdicts),
            "results": {name: result.to_dict() for name, result in self._shown.items()},
            "skipped": self._shown_skipped,
            "min_group": self.min_group,
            **self._provenance,
        }

    def to_json(self) -> str:
        """`to_dict()` as text, as `--json` writes it."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n"

    def to_html(self) -> str:
        """The report: one page that needs no network."""
        from causalfair.report.page import render_page

        return render_page(self._summary(), self.graph, self._provenance, self._portable_spec(), self._date)

    def to_excel(self) -> bytes:
        """The findings and every table as an .xlsx workbook. It withholds what the JSON does."""
        from causalfair.report.workbook import workbook

        return workbook(self._summary())

    def __str__(self) -> str:
        return terminal_text(self._summary())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(str(self))}</pre>'

    def _summary(self) -> Summary:
        shared = self._spec.shared
        sections = arrange(self._shown, shared, self._spec.tables)
        return summarise(self.title, sections, self._shown_skipped, shared, is_whole=not self._stopped)

    def _portable_spec(self) -> dict[str, Any]:
        """The spec for a folder that holds only the data: its graphs are written out, and its files have no folder."""
        spec = {
            key: dict(value) if key in self._spec.tables else value for key, value in self._provenance["spec"].items()
        }
        if self.graph is not None:
            spec["graph"] = self.graph.to_dagitty()
        for name, graph in self._own_graphs.items():
            spec[name]["graph"] = graph.to_dagitty()
        forms = {key: form for key, _, form in self._spec.entries()}
        for name, table in self._spec.tables.items():
            for key, value in table.items():
                if forms[key] == Form.TABLE and is_file(value, Form.TABLE):
                    spec[name][key] = PureWindowsPath(value).name
        is_stored = self._provenance["data"]["name"] and self._provenance["data"]["sha256"]
        if self._source is not None:
            spec["data"] = self._provenance["data"]["name"] if is_stored else _UNNAMED_DATA
        return spec

    @property
    def min_group(self) -> int:
        """The text, the JSON, the page and the workbook withhold what rests on fewer people."""
        return checked_min_group(self._spec.shared.get("min_group"))

    @cached_property
    def _shown(self) -> dict[str, Result]:
        return withheld(self.results, self._headcounts, self.min_group)

    @property
    def _shown_skipped(self) -> dict[str, str]:
        if self.min_group == 1:
            return dict(self.skipped)
        names = {*self._spec.columns(), *(self.graph.nodes if self.graph else ())}
        return {name: without_values(reason, names) for name, reason in self.skipped.items()}

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        """What is needed to repeat the audit."""
        forms = {key: form for key, _, form in self._spec.entries()}
        spec = {"version": VERSION, **_described(self._spec.shared, forms)}
        spec |= {name: _described(table, forms) for name, table in self._spec.tables.items()}
        versions = {"causalfair": causalfair.__version__, "python": platform.python_version()}
        return {
            "spec": spec,
            "graph": None if self.graph is None else self.graph.to_dagitty(),
            "data": self._fingerprint(),
            "seed": self._spec.shared.get("seed", 0),
            "versions": versions | {name: metadata.version(name) for name in _LIBRARIES},
        }

    def _fingerprint(self) -> dict[str, str | None]:
        source, digest = self._source, hashlib.sha256()
        if isinstance(source, Path):
            if not (source.is_file() or source.is_dir()):  # a pipe cannot be read again
                return {"name": source.name, "sha256": None, "hash_of": None}
            for path in live_files(source) if source.is_dir() else [source]:
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, digest.copy)
            return {"name": source.name, "sha256": digest.hexdigest(), "hash_of": "the file's bytes"}
        if source is None or is_lazy(source):
            return {"name": None, "sha256": None, "hash_of": None}
        used = {*self._spec.columns(), *(self.graph.nodes if self.graph else ())} & set(column_names(source))
        rows = pd.util.hash_pandas_object(select_columns(source, sorted(used)), index=False)
        digest.update(np.sort(rows.to_numpy()).tobytes())
        return {"name": None, "sha256": digest.hexdigest(), "hash_of": "the sorted hashes of the rows in use"}


def result_json(result: Result) -> str:
    """One result by itself, as the commands that run no audit write it."""
    return json.dumps({"version": JSON_VERSION, **result.to_dict()}, indent=2, allow_nan=False) + "\n"


def _described(keys: Mapping[str, Any], forms: Mapping[str, Form | None]) -> dict[str, Any]:
    """Keys as JSON values. A table is named by its type, never by its rows; and no path says where a user works."""
    described = dict(keys)
    for key, value in keys.items():
        if isinstance(value, CausalGraph):
            described[key] = value.to_dagitty()
        elif is_file(value, forms[key]):
            path = PureWindowsPath(value)  # it takes either kind of slash
            described[key] = path.name if path.anchor or os.fspath(value).startswith("~") else os.fspath(value)
        elif forms[key] == Form.TABLE:
            described[key] = f"<{type(value).__name__}>"
    return dict(jsonable(described))
