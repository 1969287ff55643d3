"""Which analyses a spec allows, with what keywords, and what each of the others would need."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from causalfair.analyses.declaration import Analysis, InAudit, audited_analyses
from causalfair.analyses.offer import ROLE_KEYS, AuditInputs, Offer
from causalfair.auditing.spec import Spec
from causalfair.core.errors import DataError
from causalfair.core.keywords import KEYWORDS
from causalfair.core.wording import joined
from causalfair.inputs.tables import as_names

_IN_WORDS = {
    "graph": "a causal graph (graph)",
    "population_shares": "each group's share of the population (population_shares)",
    "protected": "the column that holds the groups (protected)",
    "prediction": "a prediction",
    "outcome": "an outcome",
    "column": "a prediction or an outcome",
}


@dataclass(frozen=True, eq=False)
class Step:
    """One analysis that bears on an audit, with what it is offered."""

    analysis: Analysis
    rules: InAudit
    offer: Offer

    @property
    def keywords(self) -> dict[str, Any]:
        offered = {key: self.offer.get(key) for key in self.analysis.keywords}
        return {key: value for key, value in offered.items() if value is not None}

    @property
    def lacks_data(self) -> bool:
        table = self.analysis.parameters[self.analysis.table_parameter]
        return self.offer.audit.data is None and table.default is table.empty

    def obstacle(self) -> str:
        """Why it will not run; empty if it will."""
        shared = self.offer.audit.shared
        if self.analysis.name in as_names(shared.get("skip")):
            return "was left out by skip"
        if need := "data" if self.lacks_data else self.rules.lacks(self.offer):
            return f"needs {need}"
        required = [key for key, each in self.analysis.keywords.items() if each.default is each.empty]
        if absent := [key for key in required if key not in self.keywords]:
            return f"needs {joined(_IN_WORDS.get(key, key) for key in absent)}"
        changes = [key for key, keyword in KEYWORDS.items() if keyword.changes_the_table and key in shared]
        if ignored := [key for key in changes if key not in self.analysis.keywords]:
            raise DataError(
                f"{self.analysis.name} cannot honour {joined(ignored)}. Remove its table, or give it plain rows."
            )
        return ""


def steps(spec: Spec, audit: AuditInputs) -> Iterator[Step]:
    """The analyses that will run, and those that will say why they do not."""
    for name, (analysis, rules) in audited_analyses().items():
        own = spec.tables.get(name, {} if name in as_names(spec.shared.get("also")) else None)
        if name not in as_names(spec.shared.get("only", name)) or (own is None and rules.on_request):
            continue
        inherits = dict(spec.shared, graph=audit.graph, column=audit.audited)
        if "graph" in analysis.keywords:
            inherits |= dict.fromkeys(ROLE_KEYS)  # the audit's graph was made from them
        step = Step(analysis, rules, Offer(audit, own, inherits))
        if name in as_names(spec.shared.get("skip")) or step.lacks_data:
            yield step
            continue
        _settle_roles(step.offer, rules)
        if rules.applies(step.offer):
            yield step


def _settle_roles(offer: Offer, rules: InAudit) -> None:
    """Give the shared keywords the roles that they have in one analysis."""
    rules.roles(offer)
    audited = offer.get(rules.audits)
    if isinstance(audited, str) and audited != offer.audit.audited:
        # The shared threshold and tolerance are in the units of the audit's own column.
        offer.inherits.update(threshold=None, tolerance=None)
    if not rules.takes_tolerance:
        offer.inherits["tolerance"] = None
    if isinstance(column := offer.get(rules.positive_for), str):
        offer.inherits["positive"] = offer.audit.positive_of(column)
    if "protected" in (offer.own or {}):
        offer.inherits.update(focal=None, reference=None)


def refuse_unused_keys(spec: Spec, considered: Collection[str]) -> None:
    """Refuse a shared key that none of the analyses which ran, or which say what they lack, can take."""
    if "only" in spec.shared:
        return
    for key in spec.shared:
        if key in KEYWORDS and KEYWORDS[key].must_apply:
            owners = [name for name, (analysis, _) in audited_analyses().items() if key in analysis.keywords]
            if not any(name in considered for name in owners):
                raise DataError(
                    f"{key}= is for {joined(owners, 'or', most=3)}, which cannot run on this column. Leave it out."
                )
