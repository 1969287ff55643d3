"""Sizes past which input is refused at once, rather than left to exhaust time or memory."""

MAX_GRAPH_NODES = 10_000
MAX_GRAPH_EDGES = 200_000
MAX_STATEMENTS = 5_000
MAX_DISCOVERED_COLUMNS = 50
MAX_GRAPHS = 2_000
MAX_GRAPH_FITS = 100
MAX_GROUPS = 500
MAX_LEVELS = 10_000
MAX_FURTHER_LEVELS = 4_000
MAX_COLLECTED_ROWS = 20_000_000
MAX_PAIRS = 20_000_000
MAX_OPTIMAL_PAIRS = 25_000_000
MAX_PROFILES = 30_000

# Bytes are counted after unpacking, since a small archive can hold a huge table.
MAX_EXPANDED_BYTES = 50_000_000_000  # of the copy that is made of a compressed or piped file
MAX_TABLE_BYTES = 4_000_000_000  # of the columns that are read into memory
MAX_WHOLE_FILE_BYTES = 2_000_000_000  # of a format that its library can only load whole
