"""Which terms a graph allows under a method, and by which estimator each is had."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from causalfair.analyses.effects.bounds import WitnessBounds
from causalfair.analyses.effects.design import Design
from causalfair.analyses.effects.form import check_form
from causalfair.analyses.effects.linear import check_linear, linear_terms, with_linear_ratios
from causalfair.analyses.effects.terms import AMONG_SELECTED, LABELLED, MEANS, Contrast, Decomposition, contrasts
from causalfair.core.errors import DataError, NotIdentifiedError
from causalfair.core.inference import Estimate
from causalfair.core.protocols import Target
from causalfair.methods.paths.among_selected import AmongSelected
from causalfair.methods.paths.engine import Engine
from causalfair.methods.paths.identification import Assignment, Identification
from causalfair.methods.paths.interventional import InterventionalMeans
from causalfair.methods.paths.labels import Labels
from causalfair.methods.paths.witnesses import Witnesses

type Method = Literal["auto", "linear", "bounds", "interventional"]

# One of a term's two means is a group's own outcome. Under selection, the term can describe only that group's people.
DESCRIBED: Mapping[str, Target] = {
    "direct": "reference",
    "direct_at_focal": "focal",
    "indirect": "focal",
    "indirect_at_reference": "reference",
    "unfair": "reference",
    "unfair_at_focal": "focal",
    "fair": "focal",
}


@dataclass(frozen=True)
class SelectedTerm:
    """A term for the `target`'s people in the data."""

    found: AmongSelected
    contrast: Contrast
    target: Target


@dataclass(eq=False)
class GroupEffects:
    """One group's estimates, with the decomposition that gave its direct effect, if any did."""

    estimates: list[Estimate]
    direct: Decomposition | None = None


@dataclass(eq=False)
class Plan:
    """`terms` are for the default estimator. The other fields hold those that need another, or that none can give."""

    found: Identification
    labels: Labels | None
    method: Method
    terms: dict[str, Contrast] = field(default_factory=dict)
    among_selected: dict[str, SelectedTerm] = field(default_factory=dict)
    interventional: dict[str, Contrast] = field(default_factory=dict)
    witnesses: Witnesses | None = None
    bounds: WitnessBounds | None = None
    refused: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, found: Identification, labels: Labels | None, method: Method, target: Target, *, by_mediator: bool
    ) -> Plan:
        """Raises where the method cannot give the labelled effect and nothing else stands in for it."""
        if method == "interventional" and (labels is None or labels.listed is not None):
            raise DataError("method='interventional' sets the resolving nodes. Name them with resolving=.")
        plan = cls(found, labels, method, contrasts(found, None, by_mediator))
        if method == "linear":
            check_linear(found)
        elif method == "bounds":
            if labels is None:
                raise NotIdentifiedError("method='bounds' is for labelled paths. Pass unfair= or resolving=.")
            plan.bounds = WitnessBounds(found, labels)
        elif found.obstacle and found.graph.selection:
            plan._fall_back_on_selected(target)
        elif labels is not None and method == "interventional":
            plan._set_resolving_nodes(labels)
        elif labels is not None:
            plan.terms = contrasts(found, labels.unfair_children(found.children), by_mediator)
        return plan

    def require_identified(self) -> None:
        """Refuse unless the labelled effect, or else the direct one, or some effect among the selected can be had."""
        found = self.found
        if self.among_selected or self.method in ("linear", "bounds") or self.witnesses is not None:
            return
        asked = self.terms.get("unfair", self.terms["direct"])[0]
        if asked or self.refused:
            try:
                found.assignment(asked)
            except NotIdentifiedError as error:
                raise NotIdentifiedError(f"{error} {self.why_no_direct_effect()}".strip()) from None

    def why_no_direct_effect(self) -> str:
        """Why not even the people in the data have one; empty if they do, or if there is no selection."""
        found = self.found
        if not (found.obstacle and found.graph.selection and found.outcome in found.children):
            return ""
        obstacle = AmongSelected(found.graph, found.protected, found.outcome, [found.outcome]).obstacle
        return obstacle and f"Nor is the direct effect identified for the people in the data: {obstacle}."

    def only(self, names: Collection[str]) -> Plan:
        """The plan for these terms alone, or for what stands in for them."""
        return replace(
            self,
            terms={name: each for name, each in self.terms.items() if name in names},
            among_selected={name: each for name, each in self.among_selected.items() if name in names},
            interventional={name: each for name, each in self.interventional.items() if name in names},
        )

    @property
    def direct_term(self) -> str:
        """The version of the direct effect that a result's follow-ups work on."""
        chosen = [name for name in ("direct", "direct_at_focal") if name in self.among_selected]
        return chosen[0] + AMONG_SELECTED if chosen else "direct"

    def direct_design(self, design: Design) -> Design:
        """The design of that version."""
        term = self.among_selected.get(self.direct_term.removesuffix(AMONG_SELECTED))
        return design if term is None else replace(design, found=term.found, target=term.target)

    def estimates(self, design: Design, group: int, *, interactions: bool = False) -> GroupEffects:
        label = design.groups.labels[group]
        if reason := design.why_undefined(group):
            names = ["observed_gap", "spurious", *self.terms, *(name + AMONG_SELECTED for name in self.among_selected)]
            names += [*(LABELLED if self.labels else ()), *MEANS]
            return GroupEffects([Estimate.undefined(name, label, reason) for name in dict.fromkeys(names)])
        decomposition = design.decomposition(group)
        if self.method == "linear":
            rows = linear_terms(
                *design.pair(group),
                self.found,
                self.labels,
                label,
                target=design.target,
                interactions=interactions,
                is_rate=design.is_rate,
            )
            rows = with_linear_ratios(check_form(rows, decomposition, self.terms), is_rate=design.is_rate)
            return GroupEffects(design.with_blanks(rows, group))
        effects = GroupEffects(decomposition.estimates(self.terms), decomposition)
        effects.estimates += [
            Estimate.undefined(name, label, decomposition.found.obstacle.removesuffix(".")) for name in self.refused
        ]
        if self.among_selected:
            self._add_among_selected(effects, design, group)
        if self.witnesses is not None:
            effects.estimates += self._interventional(self.witnesses, design, group, decomposition.engine)
        if self.bounds is not None:
            pair = design.pair(group)
            effects.estimates += self.bounds.terms(*pair, label, target=design.target, is_rate=design.is_rate)
        effects.estimates = design.with_blanks(effects.estimates, group)
        return effects

    def _fall_back_on_selected(self, target: Target) -> None:
        """The population's effects are lost, so find each term that is identified for the people in the data."""
        found = self.found
        try:
            unfair = None if self.labels is None else self.labels.unfair_children(found.children)
        except NotIdentifiedError:
            unfair = None
            self.refused = LABELLED
        self.terms = contrasts(found, unfair, by_mediator=False)
        for name, (first, second) in self.terms.items():
            described = DESCRIBED.get(name, target)
            if first == second or target not in ("all", described):
                continue
            own = AmongSelected(found.graph, found.protected, found.outcome, first - second)
            try:
                own.assignment(first)
                own.assignment(second)
            except NotIdentifiedError:
                continue
            self.among_selected[name] = SelectedTerm(own, (first, second), described)

    def _add_among_selected(self, effects: GroupEffects, design: Design, group: int) -> None:
        # Terms that change the same edges share their models, and those for the same people their means as well.
        latest: dict[tuple[str, ...], Decomposition] = {}
        made: dict[tuple[tuple[str, ...], Target], Decomposition] = {}
        for name, term in self.among_selected.items():
            changed = term.found.on_paths
            if (changed, term.target) in made:
                part = made[changed, term.target]
            elif changed in latest:
                part = replace(latest[changed], engine=latest[changed].engine.with_target(term.target))
            else:
                part = replace(design, found=term.found, target=term.target).decomposition(group)
            made[changed, term.target] = latest[changed] = part
            effects.estimates += part.term_rows({name + AMONG_SELECTED: term.contrast})
            if name + AMONG_SELECTED == self.direct_term:
                effects.direct = part

    def _set_resolving_nodes(self, labels: Labels) -> None:
        """A contrast holds the resolving nodes if the focal group gives them, and the outcome if it sees that group."""
        found = self.found
        self.witnesses = Witnesses.of(found, labels.resolving)
        has_unfair_path = any(labels.after((found.protected, child))[0] for child in found.children)
        unfair = frozenset([found.outcome] if has_unfair_path else [])
        fair = frozenset(self.witnesses.resolving)
        self.interventional = {
            "unfair": (unfair, frozenset()),
            "fair": (unfair | fair, unfair),
            "unfair_at_focal": (unfair | fair, fair),
        }

    def _interventional(self, witnesses: Witnesses, design: Design, group: int, natural: Engine) -> list[Estimate]:
        resolving, outcome = witnesses.resolving, self.found.outcome
        has_unfair_path = any(outcome in first for first, _ in self.interventional.values())

        def assignment(focal: Collection[str]) -> Assignment:
            from_focal = any(node in focal for node in resolving)
            # With no unfair path the outcome may see either group, and the fewer changes the better.
            return (from_focal,) * len(resolving) + (outcome in focal if has_unfair_path else from_focal,)

        engine = design.engine(group, resolving)
        engine.share_baseline(natural)
        drawn = InterventionalMeans(engine, witnesses, design.seed) if witnesses.nodes else None
        label, reference = design.groups.labels[group], design.groups.reference_label
        part = Decomposition(engine, self.found, assignment, label, reference, design.is_rate, drawn)
        return part.term_rows(self.interventional)
