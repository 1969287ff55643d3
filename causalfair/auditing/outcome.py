"""What an audit returns."""

import hashlib
import json
import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import causalfair
from causalfair.auditing.spec import VERSION, Spec
from causalfair.errors import check_choice
from causalfair.files.parquet import live_files
from causalfair.graph import CausalGraph
from causalfair.inference import Verdict, worst
from causalfair.report.summary import Summary, summarise
from causalfair.report.terminal import terminal_text
from causalfair.results import FrozenDict, Result, jsonable
from causalfair.tables import as_names, column_names, select_columns
from causalfair.tables.frames import is_lazy
from causalfair.wording import joined

JSON_VERSION = 1
_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "networkx", "statsmodels", "duckdb")


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """`results` maps each analysis that ran to its `Result`, and `skipped` maps the others to the reason."""

    results: Mapping[str, Result]
    skipped: Mapping[str, str]
    _spec: Spec
    graph: CausalGraph | None
    _source: Any

    def __post_init__(self) -> None:
        for name in ("results", "skipped"):
            object.__setattr__(self, name, FrozenDict(getattr(self, name)))

    @property
    def title(self) -> str:
        shared = self._spec.shared
        subject = shared.get("prediction", shared.get("outcome", "the table"))
        return str(shared.get("title") or f"Fairness audit of {subject} by {joined(as_names(shared['protected']))}")

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """Every verdict, under `analysis.criterion`."""
        return {
            f"{name}.{criterion}": verdict
            for name, result in self.results.items()
            for criterion, verdict in result.verdicts.items()
        }

    def worst(self, criteria: Iterable[str] = ()) -> Verdict:
        """The worst verdict of all, or of some analyses, criteria or `analysis.criterion` pairs."""
        names, verdicts = as_names(criteria), self.verdicts
        for name in names:
            check_choice("criteria", name, dict.fromkeys(part for key in verdicts for part in (*key.split("."), key)))
        return worst(own for key, own in verdicts.items() if not names or {key, *key.split(".")} & set(names))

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
            "results": {name: result.to_dict() for name, result in self.results.items()},
            "skipped": dict(self.skipped),
            **self._provenance,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n"

    def to_html(self) -> str:
        """The report: one page that needs no network."""
        from causalfair.report.page import render_page

        return render_page(self._summary(), self.graph, self._provenance)

    def __str__(self) -> str:
        return terminal_text(self._summary())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(str(self))}</pre>'

    def _summary(self) -> Summary:
        return summarise(self.title, self.results, self.skipped, self._spec.shared)

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        """What is needed to repeat the audit."""
        spec = {"version": VERSION, **_described(self._spec.shared)}
        spec |= {name: _described(table) for name, table in self._spec.tables.items()}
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


def _described(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Keys as JSON values. A table given in place of a path is named by its type, never by its rows."""
    described = {
        key: f"<{type(value).__name__}>" if key in ("data", "survey") and not isinstance(value, str | Path) else value
        for key, value in keys.items()
    }
    if isinstance(keys.get("graph"), CausalGraph):
        described["graph"] = keys["graph"].to_dagitty()
    return dict(jsonable(described))
