"""Random models of binary nodes, small enough to enumerate."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd

import causalfair as cf


@dataclass
class DiscreteModel:
    order: list
    parents: dict
    chances: dict
    latent: list
    selection: list

    @classmethod
    def random(cls, seed, hidden, selected, size=5):
        """The protected node `a` comes early and the outcome `y` is the last observed node."""
        rng = np.random.default_rng(seed)
        order = [f"v{index}" for index in range(size - 2)]
        order.insert(rng.integers(2), "a")
        latent = [node for node in order if node != "a" and hidden and rng.random() < 0.3] + ["u"] * hidden
        order = ["u"] * hidden + order + ["y"] + ["s"] * selected
        parents = {node: [] for node in order}
        for cause, effect in combinations(order, 2):
            if rng.random() < (0.3 if effect == "s" or cause == "u" else 0.6):
                parents[effect].append(cause)
        chances = {node: rng.uniform(0.1, 0.9, [2] * len(parents[node])) for node in order}
        return cls(order, parents, chances, latent, ["s"] * selected)

    @classmethod
    def of(cls, text, seed):
        """Random chances for a given graph."""
        graph, rng = cf.CausalGraph(text), np.random.default_rng(seed)
        parents = {node: list(graph.parents(node)) for node in graph.nodes}
        chances = {node: rng.uniform(0.1, 0.9, [2] * len(parents[node])) for node in parents}
        return cls(list(graph.topological_order), parents, chances, list(graph.latent), list(graph.selection))

    @property
    def graph(self):
        edges = [(parent, node) for node in self.order for parent in self.parents[node]]
        return cf.CausalGraph(cf.CausalGraph.of(self.order, edges), self.latent, self.selection)

    def worlds(self):
        return pd.DataFrame(product((0, 1), repeat=len(self.order)), columns=self.order)

    def factor(self, node, values, own=None):
        """The chance of each row's value of a node, given its parents in `values`."""
        chance = self.chances[node][tuple(np.asarray(values[parent]) for parent in self.parents[node])]
        return np.where(values[node] if own is None else own, chance, 1 - chance)

    def joint(self):
        """Every world with its chance among the selected."""
        worlds = self.worlds()
        chance = np.prod([self.factor(node, worlds) for node in self.order], axis=0) * worlds.get("s", 1)
        return worlds.assign(p=chance / chance.sum())

    def table(self):
        observed = self.joint().groupby(list(self.graph.observed))["p"].sum().reset_index()
        return observed.assign(n=(observed.pop("p") * 1e12).round())

    def mean(self, focal_children, target):
        """The mean of y when these children see a = 1 and the others 0. Other nodes stay as selected."""
        after = self.graph.descendants("a")
        before = [node for node in self.order if node not in after]
        joint = self.joint()
        joint["p"] *= {"all": 1, "focal": joint["a"], "reference": 1 - joint["a"]}[target]
        chance = joint.groupby(before)["p"].transform("sum") / joint["p"].sum()
        for node in after:
            chance *= self.factor(node, joint.assign(a=int(node in focal_children)))
        return chance @ joint["y"]

    def population(self):
        """The same model with nobody left out."""
        order = [node for node in self.order if node not in self.selection]
        return DiscreteModel(order, self.parents, self.chances, self.latent, [])

    def change_among_selected(self, changed, group, *, monotone=False):
        """How far y moves for a group's selected people, when the `changed` children see the other group.

        A node responds to each setting of its parents independently, or else by one `monotone` threshold.
        """
        joint = self.joint().query("a == @group and p > 0")
        real = {name: column.to_numpy()[:, None] for name, column in joint.items()}
        other = {name: column.to_numpy()[None] for name, column in self.worlds().query("a == @group").items()}
        chance = real["p"] / real["p"].sum()
        for node in (node for node in self.order if node != "a"):
            seen = other | {"a": 1 - other["a"]} if node in changed else other
            before, after = (self.chances[node][tuple(each[p] for p in self.parents[node])] for each in (real, seen))
            both = np.where(monotone | (before == after), np.minimum(before, after), before * after)
            one = np.where(real[node], both / before, (after - both) / (1 - before))
            chance = chance * np.where(other[node], one, 1 - one)
        return (chance * (other["y"] - real["y"])).sum()

    def interventional_mean(self, resolving, a, b, target="all"):
        """The mean of y at `a`, with the resolving nodes drawn as they are at `b` among those of like baseline."""
        graph, joint = self.graph, self.joint().assign(everyone=0)
        after = graph.descendants("a")
        before = [node for node in self.order if node not in after]
        baseline = ["everyone", *(n for n in graph.observed if n in before and n in graph.ancestors("y") and n != "a")]
        start = joint.groupby(before)["p"].transform("sum") / joint.groupby(baseline)["p"].transform("sum")

        def chance(group, nodes):
            return start * np.prod([self.factor(node, joint.assign(a=group)) for node in nodes], axis=0)

        cells = [joint[node] for node in (*baseline, *resolving)]
        drawn = chance(b, after).groupby(cells).sum()
        outcome = (chance(a, [node for node in after if node not in resolving]) * joint["y"]).groupby(cells).sum()
        described = joint["p"] * {"all": 1, "focal": joint["a"], "reference": 1 - joint["a"]}[target]
        shares = described.groupby([joint[node] for node in baseline]).sum() / described.sum()
        return ((drawn * outcome).groupby(baseline).sum() * shares).sum()

    def is_ignorable(self, covariates):
        """Whether X(a) is independent of a among the selected, with one independent response a parent setting."""
        worlds = self.worlds()
        pairs = worlds.merge(worlds, how="cross", suffixes=("", "*"))
        real, other = pairs[self.order], pairs[[f"{node}*" for node in self.order]].set_axis(self.order, axis=1)
        chance = np.prod([self.factor(node, real) for node in self.order], axis=0) * real.get("s", 1)
        for node in self.order:
            same = (real[self.parents[node]] == other[self.parents[node]]).all(axis=1)
            chance *= 1 if node == "a" else np.where(same, real[node] == other[node], self.factor(node, other))
        cells = other.assign(group=real["a"], p=chance).groupby(["a", "group", *covariates])["p"].sum()
        shares = (cells / cells.groupby(["a", "group"]).transform("sum")).unstack("group")
        return np.allclose(shares[0], shares[1], atol=1e-12, rtol=0)
