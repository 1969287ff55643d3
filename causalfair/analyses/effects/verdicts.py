"""From the terms of a decomposition to its verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

from causalfair.analyses.effects.assumed import omitted_arrows, with_arrows
from causalfair.analyses.effects.design import Design
from causalfair.analyses.effects.plan import DESCRIBED, Plan
from causalfair.analyses.effects.terms import AMONG_SELECTED, OTHER_VERSION
from causalfair.core.findings import Findings
from causalfair.core.inference import BoundedEstimate, Estimate, Verdict, worst
from causalfair.core.wording import joined, label_text
from causalfair.inputs.graph import CausalGraph
from causalfair.methods.dependence.missing_arrows import forgotten_arrow

_CRITERIA = {"direct": "direct_effect", "indirect": "indirect_effect", "unfair": "path_specific_fairness"}
_ROUTES = {"direct": "by the direct path alone", "indirect": "through mediators", "unfair": "along the unfair paths"}


@dataclass(frozen=True, eq=False)
class PathVerdicts:
    """`graph` is the user's, in which the `sources` are not merged. `is_model` says that the outcome is a model's."""

    design: Design
    plan: Plan
    graph: CausalGraph
    sources: tuple[str, ...]
    is_model: bool
    tolerance: float
    quantity: str
    favourable: bool

    def judge(self, estimates: Sequence[Estimate], alpha: float) -> Findings:
        """A pass is withdrawn if it rests on arrows whose absence the data do not bear out."""
        findings = Findings(alpha)
        second = "indirect" if self.plan.labels is None else "unfair"
        for term in ("direct", second):
            criterion = _CRITERIA[term]
            self._judge_term(findings, term, _distinct(_versions(estimates, term)))
            if findings.has_pass(criterion):
                self._check_omitted_arrows(findings, term)
            if findings.has_pass(criterion):
                self._check_graph(findings, term)
        if self.plan.labels is None:
            _ask_which_paths_are_fair(findings)
        total_term = "total" + AMONG_SELECTED if "total" in self.plan.among_selected else "total"
        for total in (each for each in estimates if each.term == total_term and not each.defined):
            reason = f"This would pass, but the total effect could not be estimated: {total.note}."
            findings.withhold_pass(_CRITERIA[second], reason, [total.group])
        return findings

    def _judge_term(self, findings: Findings, term: str, versions: Sequence[Estimate]) -> None:
        findings.judge_gaps(
            _CRITERIA[term],
            versions,
            tolerance=self.tolerance,
            reference=self.design.groups.reference_label,
            rate=self.design.is_rate,
            describe=lambda gap: (f"{_ROUTES[term]}, {self._whom(gap, versions)}{self.quantity}", self.favourable),
        )

    def _whom(self, gap: Estimate, versions: Sequence[Estimate]) -> str:
        """Words for the people whom a term describes, where its two versions differ or are for people in the data."""
        if not gap.term.endswith(AMONG_SELECTED):
            if sum(each.group == gap.group for each in versions) == 1:
                return ""
            is_other = gap.term not in _ROUTES
            if gap.term.startswith("indirect"):
                group = self.design.groups.reference_label if is_other else gap.group
                return f"for people treated like the {label_text(group)} group, "
            group = gap.group if is_other else self.design.groups.reference_label
            return f"for people placed like the {label_text(group)} group, "
        is_focal = DESCRIBED[gap.term.removesuffix(AMONG_SELECTED)] == "focal"
        group = gap.group if is_focal else self.design.groups.reference_label
        return f"for people like the {label_text(group)} group in the data, "

    def _is_assumed_zero(self, term: str) -> bool:
        found = self.design.found
        if self.plan.labels is not None and term == "unfair":
            return not any(self.plan.labels.after((found.protected, child))[0] for child in found.children)
        return not any((child == found.outcome) == (term == "direct") for child in found.children)

    def _check_omitted_arrows(self, findings: Findings, term: str) -> None:
        """Judge the term again with the arrows drawn that the graph leaves out."""
        criterion = _CRITERIA[term]
        found = self.design.found
        is_assumed = self._is_assumed_zero(term)
        arrows = omitted_arrows(found, term, is_model=self.is_model)
        if not is_assumed:
            arrows = [arrow for arrow in arrows if arrow == (found.protected, found.outcome)]
        opening = f"The graph assumes that there is no effect {_ROUTES[term]}."
        if not is_assumed:
            opening = f"The graph assumes that there is no effect {_ROUTES['direct']}."
        elif term == "direct" and self.is_model:
            opening = f"The model does not read {joined(self.sources, 'or')}, so it has no direct effect."
        if not arrows:
            if is_assumed and findings.verdicts[criterion] == Verdict.SATISFIED:
                findings.reasons[criterion] = opening
            return
        checked = Findings(findings.alpha)
        self._judge_term(checked, term, _versions(with_arrows(self.design, self.plan, term, arrows), term))
        drawn = joined((f"{cause} -> {effect}" for cause, effect in arrows), most=3)
        how = {Verdict.SATISFIED: "bear that out", Verdict.VIOLATED: "contradict it"}
        reason = (
            f"{opening} The data {how.get(checked.verdicts[criterion], 'cannot confirm it')}, as drawing {drawn} "
            f"shows. {checked.reasons[criterion]}"
        )
        unconfirmed = [group for group, own in checked.group_verdicts[criterion].items() if own != Verdict.SATISFIED]
        findings.withhold_pass(criterion, reason, unconfirmed)
        if findings.verdicts[criterion] == Verdict.SATISFIED:
            findings.reasons[criterion] = reason

    def _check_graph(self, findings: Findings, term: str) -> None:
        """Test the missing arrows on which the term's meaning rests."""
        design, outcome = self.design, self.design.found.outcome
        relied_on = [] if self.is_model else [outcome]
        if term != "direct":
            relied_on += [node for node in self.graph.ancestors(outcome) if node != outcome]
        failure = forgotten_arrow(
            design.table, self.graph, self.sources, relied_on, alpha=findings.alpha, seed=design.seed
        )
        if failure:
            findings.withhold_pass(
                _CRITERIA[term], f"The graph would clear this, but the data contradict it. {failure}"
            )


def _ask_which_paths_are_fair(findings: Findings) -> None:
    """An effect through mediators is no violation until someone says that its paths are unfair."""
    criterion = _CRITERIA["indirect"]
    if findings.verdicts[criterion] != Verdict.VIOLATED:
        return
    by_group = {
        group: Verdict.INCONCLUSIVE if own == Verdict.VIOLATED else own
        for group, own in findings.group_verdicts[criterion].items()
    }
    question = "Whether that is unfair depends on which paths are fair: say so with resolving= or unfair=."
    findings.state(criterion, worst(by_group.values()), f"{findings.reasons[criterion]} {question}", by_group)


def _versions(estimates: Sequence[Estimate], term: str) -> list[Estimate]:
    """Both versions of a term for every group: for the people in the data, where there are such."""
    names = (term, OTHER_VERSION[term])
    among_selected = [name + AMONG_SELECTED for name in names]
    found = [each for each in estimates if each.term in among_selected]
    return found or [each for each in estimates if each.term in names]


def _distinct(versions: Sequence[Estimate]) -> Sequence[Estimate]:
    """Where the two versions are one estimate, judging it twice would only cost power."""
    if any(isinstance(each, BoundedEstimate) for each in versions):
        return versions
    distinct = {(each.group, each.value, each.std_error): each for each in reversed(versions)}
    return list(reversed(distinct.values()))
