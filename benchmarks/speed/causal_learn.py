"""causal-learn's side of the comparison. Run in its own environment: python causal_learn.py TABLE.parquet TIERS TEST"""

import json
import sys
import warnings

import numpy as np
import pandas as pd
from causallearn.graph.GraphNode import GraphNode
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table, knowledge = pd.read_parquet(sys.argv[1]), BackgroundKnowledge()
    names = list(table)
    for number, tier in enumerate(json.loads(sys.argv[2])):
        for name in tier:
            knowledge.add_node_to_tier(GraphNode(name), number)
    found = pc(
        table.to_numpy(float), 0.01, sys.argv[3], background_knowledge=knowledge, node_names=names, show_progress=False
    )
    # An entry is the mark at its row's end of the edge: -1 for a tail, and 1 for a head.
    marks = found.G.graph
    arrows = [(names[one], names[other]) for one, other in np.argwhere((marks == -1) & (marks.T == 1))]
    links = [(names[one], names[other]) for one, other in np.argwhere(np.triu((marks != 0) & (marks == marks.T)))]
    print(json.dumps([arrows, links]))
