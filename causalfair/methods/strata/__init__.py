"""`by=`: a gap in each stratum, the pooled gap, and whether they agree."""
