"""Sizes past which input is refused at once, rather than left to exhaust time or memory."""

MAX_GRAPH_NODES = 10_000
MAX_GRAPH_EDGES = 200_000
MAX_STATEMENTS = 5_000
MAX_GROUPS = 500
MAX_LEVELS = 10_000
MAX_COLLECTED_ROWS = 20_000_000
MAX_PAIRS = 20_000_000
MAX_OPTIMAL_PAIRS = 25_000_000
