"""An audit's findings, arranged by the plain question that each answers."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from causalfair.core.inference import Verdict
from causalfair.core.results import Result
from causalfair.core.wording import count_of, joined

QUESTIONS = {
    "group_metrics": "Do the groups get different decisions?",
    "impact_tables": "What are the impact ratios?",
    "compare_models": "How do the models compare?",
    "score_metrics": "Do the groups' numbers differ?",
    "matched_metrics": "Are comparable people treated differently?",
    "matched_metrics_sensitivity": "Could something unmeasured explain the matched gaps?",
    "matched_thresholds": "Do the matched gaps depend on the threshold?",
    "match": "Is there a gap between comparable people?",
    "match_sensitivity": "Could something unmeasured explain the matched gap?",
    "path_effects": "By which paths does the gap arise?",
    "path_effects_by": "Where does the direct effect arise?",
    "path_effects_sensitivity": "Could something unmeasured explain the direct effect?",
    "instrumental_inequality": "Is there a direct effect whatever the hidden causes?",
    "counterfactual_fairness": "Would the same person be treated differently in another group?",
    "error_fairness": "Do the errors fall on particular people?",
    "stage_bias": "At which stage does bias enter?",
    "selection_analysis": "By the graph, does selection into the data break counterfactual fairness?",
    "selection_bound": "Do the groups' numbers in the data show harmful selection?",
    "selection_test": "Does the population show harmful selection?",
    "selection_damage": "How far does selection mislead a fitted model?",
    "baseline_models": "What would an unaware model and an adapted one do?",
    "check_markov": "Do the data agree with the graph's missing arrows?",
    "check_faithfulness": "Do the graph's arrows show in the data?",
}
_CRITERIA = {
    "four_fifths": "four-fifths rule",
    "anti_classification": "anti-classification",
    "adverse_impact": "absence of adverse impact",
    "mean_parity": "equal means",
    "conditional_mean_parity": "equal means given the permissible traits",
    "indirect_effect": "absence of an indirect effect",
    "error_parity": "equal mean errors",
    "direct_effect": "absence of a direct effect",
    "path_specific_fairness": "absence of an effect along unfair paths",
    "ignorability": "ignorability of selection",
    "bound": "selection bound",
    "markov": "Markov condition",
}
_MOST_CODES = 15
_DEPTHS = {
    "group_metrics": "Overall",
    "score_metrics": "Overall",
    "matched_metrics": "Like for like",
    "match": "Like for like",
    "path_effects": "By the causal graph",
    "counterfactual_fairness": "For the same person",
}
_ASSUMPTION_CHECKS = ("check_", "selection_")
_CAUSAL = ("path_effects", "counterfactual_fairness", "selection_analysis")


@dataclass(frozen=True)
class Finding:
    """One sentence, and the criteria that it decides."""

    verdict: Verdict
    criteria: str
    reason: str

    @property
    def label(self) -> str:
        return self.verdict.replace("_", " ")


@dataclass(frozen=True)
class Section:
    name: str
    question: str
    findings: list[Finding]
    result: Result


@dataclass(frozen=True)
class Summary:
    """`limits` says what the audit does not show, and `skipped` maps each question not answered to the reason."""

    title: str
    scope: str
    tally: str
    sections: list[Section]
    notes: list[str]
    limits: list[str]
    skipped: dict[str, str]

    @property
    def main_findings(self) -> list[tuple[str, Finding]]:
        """The worst finding at each depth, from the raw gap to its causes. A short audit needs no digest."""
        found: dict[str, Finding] = {}
        for section in self.sections:
            if section.name in _DEPTHS and section.findings:
                found.setdefault(_DEPTHS[section.name], min(section.findings, key=lambda each: each.verdict.rank))
        return list(found.items()) if len(found) > 1 and sum(len(each.findings) for each in self.sections) > 5 else []


def summarise(
    title: str, results: Mapping[str, Result], skipped: Mapping[str, str], spec: Mapping[str, Any]
) -> Summary:
    sections = [Section(name, QUESTIONS[name], _findings(name, result), result) for name, result in results.items()]
    notes = list(dict.fromkeys(note for result in results.values() for note in result.notes))
    notes += _unbanded(results)
    lacking = {name: f"{reason.rstrip('.')}." for name, reason in skipped.items()}
    return Summary(
        title,
        _scope(spec, results),
        _tally(results),
        sections,
        notes,
        [*spec.get("caveats", ()), *_limits(results)],
        lacking,
    )


def _unbanded(results: Mapping[str, Result]) -> list[str]:
    """A note on a protected column that seems to be a quantity."""
    raw = results.get("group_metrics") or results.get("score_metrics")
    if raw is None or len(set(raw.tidy()["group"])) <= _MOST_CODES:
        return []
    return [
        f"Each value of {name} is a group of its own, which leaves few people in each. If it is a quantity such as "
        "age, put it in bands."
        for name in raw.settings["protected"]
        if raw.columns[name] == "numeric"
    ]


def _scope(spec: Mapping[str, Any], results: Mapping[str, Result]) -> str:
    """What was audited, and which way is good, so that a reader can catch a wrong setting."""
    audited = spec.get("prediction", spec.get("outcome"))
    if audited is None or not results.keys() & _DEPTHS:
        return ""
    if "threshold" in spec:
        what = f"A positive decision here means {audited} >= {spec['threshold']:.10g}, which"
    elif "group_metrics" in results:
        labels = joined(results["group_metrics"].settings["positive"], "or") or "positive"
        what = f"A positive decision here means that {audited} is {labels}, which"
    else:
        what = f"A higher {audited}"
    return f"{what} is taken to be {'good' if spec.get('favourable', True) else 'bad'} for the person."


def _findings(name: str, result: Result) -> list[Finding]:
    shared: dict[tuple[Verdict, str], list[str]] = {}
    for criterion, verdict in result.verdicts.items():
        words = _CRITERIA.get(criterion, criterion.replace("_", " "))
        is_matched = name == "matched_metrics" and criterion != "matched_parity"
        shared.setdefault((verdict, result.reasons[criterion]), []).append("matched " * is_matched + words)
    return [Finding(verdict, joined(criteria), reason) for (verdict, reason), criteria in shared.items()]


def _tally(results: Mapping[str, Result]) -> str:
    sentences = []
    for checks, one, several in (
        (False, "fairness criterion", "fairness criteria"),
        (True, "check of assumptions", "checks of assumptions"),
    ):
        own = [result for name, result in results.items() if name.startswith(_ASSUMPTION_CHECKS) == checks]
        counts = Counter(verdict for result in own for verdict in result.verdicts.values())
        parts = [f"{counts[verdict]} {verdict.replace('_', ' ')}" for verdict in Verdict if counts[verdict]]
        if parts:
            sentences.append(f"Of {count_of(counts.total(), one, several)}: {', '.join(parts)}.")
    return " ".join(sentences)


def _limits(results: Mapping[str, Result]) -> list[str]:
    ran = {name for name, result in results.items() if len(result.tidy())}
    verdicts = {criterion: verdict for result in results.values() for criterion, verdict in result.verdicts.items()}
    limits = []
    if verdicts.get("markov") == Verdict.VIOLATED:
        limits.append("The data contradict the causal graph. Mend it before you rely on any finding that rests on it.")
    if ran & {"group_metrics", "score_metrics"}:
        limits.append("A raw gap shows that groups differ, not why.")
    if ran & {"matched_metrics", "match"}:
        limits.append(
            "A matched gap holds equal only the columns matched on. Something unrecorded could explain it, and "
            "matching on a stand-in for the group, such as a postcode, hides unfairness."
        )
    if ran & set(_CAUSAL):
        limits.append("Findings about causes hold only if the graph is right, and data can never prove a graph.")
    limits.append("Inconclusive and not estimable never mean fair. None of this shows intent, or is legal advice.")
    return limits
