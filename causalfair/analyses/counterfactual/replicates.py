"""Balanced half-samples (McCarthy 1969), from which the error of fitted mechanisms is read.

People, or clusters, are dealt into blocks. A replicate doubles the weight of some and drops the others, so a statistic
of it strays from the table's about as far as that strays from the truth.
"""

import numpy as np
from scipy.linalg import hadamard

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.inference import Sample
from causalfair.core.randomness import Stream, generator

REPLICATES = 32  # with 31 degrees of freedom, an interval is 4% wider than with a known error
BLOCKS = REPLICATES - 1
SIGNS: FloatArray = np.vstack([np.zeros(BLOCKS), hadamard(REPLICATES)[:, 1:]])
"""Whether each replicate raises or lowers each block. Replicate 0 is the table itself, and every column sums to 0."""


def deal_blocks(sample: Sample, seed: int) -> IntArray:
    """For each cell its block, counted from 1, and negative if it moves against its block."""
    rng = generator(seed, Stream.HALF_SAMPLES)
    units = len(sample) if sample.clusters is None else int(sample.clusters.max(initial=0)) + 1
    blocks = rng.permutation(np.resize(np.arange(1, REPLICATES, dtype=np.int8), units))
    blocks *= rng.integers(0, 2, units, dtype=np.int8) * 2 - 1
    return blocks if sample.clusters is None else blocks[sample.clusters]


def deviations(sample: Sample, blocks: IntArray) -> FloatArray:
    """How far a replicate moves each cell's mass. Without clusters a cell's people move one by one, and so cancel."""
    signed: FloatArray = np.sign(blocks) * sample.mass
    return signed / np.sqrt(sample.counts) if sample.clusters is None else signed
