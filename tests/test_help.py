"""`help()` is enough to make a call."""

import doctest
import inspect

import pytest

import causalfair as cf
from causalfair.core.public import Docstring, parameters, type_text

PUBLIC = {name: getattr(cf, name) for name in cf.__all__}
# Users receive or catch these, and never call them.
RECEIVED = (cf.Result, cf.Audit, cf.Frontier, cf.Verdict, cf.GraphPath, cf.Independence, Exception)
CALLED = {name: each for name, each in PUBLIC.items() if not (inspect.isclass(each) and issubclass(each, RECEIVED))}
METHODS = {
    f"{name}.{member}": method
    for name, kind in PUBLIC.items()
    if inspect.isclass(kind)
    for member, method in inspect.getmembers(kind, inspect.isroutine)
    if not member.startswith("_") and (getattr(method, "__module__", None) or "").startswith("causalfair")
}


def taken_by(thing):
    return parameters(thing.__init__ if inspect.isclass(thing) else getattr(thing, "func", thing))


@pytest.mark.parametrize("name", CALLED)
def test_each_parameter_is_described_and_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring = Docstring.of(CALLED[name])
    assert list(docstring.entries("Parameters")) == list(taken_by(CALLED[name]))
    assert inspect.isclass(CALLED[name]) or "Returns" in docstring.sections
    assert docstring.sections["Examples"].count(">>> import causalfair as cf") == 1
    example = doctest.DocTestParser().get_doctest(docstring.sections["Examples"], {}, name, None, 0)
    assert any(step.want for step in example.examples)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed


def test_each_method_says_what_it_does_and_describes_its_parameters():
    assert [name for name, method in METHODS.items() if not inspect.getdoc(method)] == []
    undescribed = [
        name
        for name, method in METHODS.items()
        if taken_by(method).keys() - {"ax"} - Docstring.of(method).entries("Parameters").keys()
    ]
    assert undescribed == []


@pytest.mark.parametrize("name", [name for name, each in CALLED.items() if inspect.isfunction(each)])
def test_no_parameter_is_untyped_and_the_result_class_is_exported(name):
    assert [key for key, each in taken_by(CALLED[name]).items() if "Any" in type_text(each.annotation)] == []
    returned = inspect.signature(CALLED[name]).return_annotation
    assert not getattr(returned, "__module__", "").startswith("causalfair.analyses") or returned in PUBLIC.values()


@pytest.mark.parametrize("name", [name for name, each in CALLED.items() if taken_by(each)])
def test_a_misspelt_keyword_gets_the_near_miss(name):
    longest = max(taken_by(CALLED[name]), key=len)
    with pytest.raises(cf.DataError, match=f"Did you mean '{longest}'"):
        CALLED[name](**{f"{longest}x": 1})
