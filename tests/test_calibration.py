"""Every function with verdicts is in the calibration studies, and a seeded slice of them holds."""

import inspect

import pytest

import causalfair as cf
from benchmarks.calibration.study import HONESTY, areas
from benchmarks.calibration.worlds import SHAPES
from causalfair.analyses.declaration import declared

CELLS = [cell for cells in areas().values() for cell in cells]
CROSSED = sorted({cell.function for cell in CELLS} - {""})
SAMPLED = [name for name, each in declared().items() if each.verdicts == "sampled"]


def returns_a_result(name):
    function = getattr(cf, name)
    returned = inspect.signature(function).return_annotation if inspect.isfunction(function) else None
    return isinstance(returned, type) and issubclass(returned, cf.Result)


def test_every_function_with_a_result_is_declared():
    assert set(filter(returns_a_result, cf.__all__)) == set(declared())


@pytest.mark.parametrize("name", SAMPLED)
def test_a_function_with_verdicts_meets_every_hard_shape(name):
    assert {cell.shape for cell in CELLS if cell.function == name} >= set(SHAPES)


@pytest.mark.parametrize("name", CROSSED)
def test_a_slice_of_the_studies_meets_its_marks(name):
    """One run of each shape, on real and simulated covariates in turn. Together they are held to the marks."""
    cells = [cell for cell in CELLS if cell.function == name and cell.shape]
    runs = [cell.run(5 * index) for index, cell in enumerate(cells) if index % 4 in (0, 3)]
    for event, mark in cells[0].marks.items():
        outcomes = [run[event] for run in runs if run[event] is not None]
        assert outcomes or event in HONESTY
        assert not outcomes or mark.is_met(outcomes), event
