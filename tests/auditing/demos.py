"""The bundled audits, run once for all the tests that read them."""

from functools import cache

import causalfair as cf
from causalfair.inputs.datasets import dataset_folder


@cache
def demo(name):
    return cf.audit(dataset_folder(name) / "audit.toml")
