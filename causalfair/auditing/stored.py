"""Reading an audit's JSON again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from causalfair.auditing.outcome import JSON_VERSION, Audit
from causalfair.core.errors import DataError
from causalfair.core.protocols import Label
from causalfair.inputs.files.decoding import read_text

_DEFAULT_ALPHA = 0.05


class StoredEstimate(BaseModel):
    term: str
    group: str | bool | int | float | list[str | bool | int | float | None] | None
    estimate: float | None
    ci_low: float | None
    ci_high: float | None

    @property
    def label(self) -> Label:
        return tuple(self.group) if isinstance(self.group, list) else self.group


class StoredResult(BaseModel):
    settings: dict[str, Any]
    verdicts: dict[str, str]
    group_verdicts: dict[str, dict[str, str]] = Field(default_factory=dict)
    estimates: list[StoredEstimate]
    audit_alpha: float = _DEFAULT_ALPHA

    @property
    def alpha(self) -> float:
        """The level of its intervals. Not every result states its own."""
        stated = self.settings.get("alpha")
        return stated if isinstance(stated, float) and 0 < stated < 1 else self.audit_alpha


class StoredAudit(BaseModel):
    version: int
    title: str
    spec: dict[str, Any]
    results: dict[str, StoredResult]

    def all_verdicts(self) -> dict[tuple[str, str | None], str]:
        """Each verdict by `analysis.criterion` and group, which is None for the worst of all groups."""
        found: dict[tuple[str, str | None], str] = {}
        for name, result in self.results.items():
            for criterion, verdict in result.verdicts.items():
                found[f"{name}.{criterion}", None] = verdict
                for group, own in result.group_verdicts.get(criterion, {}).items():
                    found[f"{name}.{criterion}", group] = own
        return found


def read_audit(source: Audit | Mapping[str, object] | str | os.PathLike[str]) -> StoredAudit:
    is_file = isinstance(source, str | os.PathLike)
    name = repr(str(source)) if is_file else f"The {type(source).__name__} given"
    try:
        if isinstance(source, str | os.PathLike):
            audit = StoredAudit.model_validate_json(read_text(Path(source)))
        else:
            audit = StoredAudit.model_validate(source.to_dict() if isinstance(source, Audit) else source)
    except ValidationError as error:
        first = error.errors()[0]
        where = f" at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
        raise DataError(f"{name} is not an audit's JSON, as --json writes it: {first['msg']}{where}.") from error
    if audit.version != JSON_VERSION:
        raise DataError(f"{name} has version {audit.version}, but this release reads version {JSON_VERSION}.")
    alpha = audit.spec.get("alpha")
    for result in audit.results.values():
        if isinstance(alpha, float) and 0 < alpha < 1:
            result.audit_alpha = alpha
    return audit
