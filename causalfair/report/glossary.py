"""The field's technical words, which the page explains where it first uses them."""

import re
from collections.abc import Iterable, Mapping

GLOSSARY = {
    "demographic parity": "Each group gets a yes equally often.",
    "equal opportunity": "Among people for whom the outcome did happen, each group gets a yes equally often.",
    "equalized odds": "Among people with the same real outcome, each group gets a yes equally often.",
    "predictive parity": "A yes, and a no, prove right equally often in each group.",
    "four-fifths rule": "A rule of thumb in US employment guidelines: each group should get the favourable decision at "
    "0.8 times the rate of the group that fares best, or more. So it compares with that group, whichever is the "
    "reference.",
    "adverse impact": "The four-fifths rule as it is applied in practice: the observed ratio is under 0.8, and the "
    "rates differ beyond chance.",
    "impact ratio": "A group's rate of favourable decisions, divided by that of the group that fares best.",
    "calibration": "The same score means the same chance of the outcome in each group.",
    "anti-classification": "People who share the permitted traits get the very same decision.",
    "matched": "Each person is compared only with people of the other group who are like them in the columns named.",
    "covariate": "A column that is held equal, to make people comparable.",
    "stratum": "One job, branch or other part of the data, judged by itself. Several are strata.",
    "regression": "A formula fitted to the data, which gives the result to expect from a person's traits.",
    "mean log": "The mean of the logarithms. A gap of 0.01 in it is about 1%.",
    "odds ratio": "One group's odds of a yes, divided by the other's. 1 means no gap.",
    "AUC": "How well a score ranks people: 0.5 is chance, and 1 is perfect.",
    "causal graph": "A diagram, supplied with the audit, of what is assumed to influence what.",
    "direct path": "The part of a gap that runs through nothing else in the causal graph.",
    "mediator": "Something that the group influences, and that in turn influences the result.",
    "unfair paths": "The routes from the group to the result that whoever set up the audit did not accept as fair.",
    "confounding": "A gap that comes from other traits that go with the group, and that the group does not cause.",
    "Simpson reversal": "A gap that points one way overall, and the other way once like is compared with like.",
    "identified": "Able to be worked out from these data, if the causal graph is right.",
    "counterfactual": "What would have happened to the same person in another group.",
    "bounds": "The least and the most that a gap can be, when part of the data is unseen.",
    "gamma": "How far the unseen may differ from the seen, as a ratio of odds. 1 means not at all.",
    "ignorability": "Who got into the data does not distort the comparison of the groups.",
    "Markov condition": "Whatever the causal graph says is unrelated is unrelated in the data too.",
    "faithfulness": "Whatever the causal graph says is related is related in the data too.",
    "partial correlation": "How closely two columns move together once others are held equal, from 0 to 1.",
}


class Glossary:
    """Hands out each word's meaning once."""

    def __init__(self) -> None:
        self._explained: set[str] = set()

    def new_in(self, texts: Iterable[str], own: Mapping[str, str]) -> dict[str, str]:
        """The words in these texts that are yet to be explained. `own` are those that an analysis declares."""
        text = " ".join(texts)
        found = {
            word: meaning
            for word, meaning in {**GLOSSARY, **own}.items()
            if word not in self._explained and re.search(rf"\b{re.escape(word)}s?\b", text, re.IGNORECASE)
        }
        self._explained |= found.keys()
        return found
