"""The command that allocates units to the rows of a file."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import causalfair as cf
from causalfair.cli import flags as f
from causalfair.cli.starting import picture_kind
from causalfair.core.errors import DataError, check_choice
from causalfair.core.keywords import FILE

_FORMS = {
    "lottery": "lottery",
    "need": "need:COLUMN",
    "need-highest": "need-highest:COLUMN",
    "desert": "desert:COLUMN",
    "efficiency": "efficiency:EFFECT",
    "equal-outcomes": "equal-outcomes:BASELINE,EFFECT",
}


@f.with_keywords("protected", "id", "seed", "min_group", *FILE)
def allocate(
    data: Annotated[Path, Argument(metavar="FILE", help="A table with one row for each candidate.")],
    principle: Annotated[list[str], f.text(f"One of {', '.join(_FORMS.values())}. Several are compared.", "RULE")],
    units: Annotated[int | None, f.number("How many units there are.")] = None,
    threshold: Annotated[float | None, f.number("In place of --units, the value that earns a unit.")] = None,
    combine: Annotated[
        str | None, f.text("Join the principles: hierarchy, conjunctive, disjunctive, or weights such as 2,1.")
    ] = None,
    reserved: Annotated[f.Words, f.text("The least that each group gets.", "GROUP=N,...")] = None,
    baseline: Annotated[str | None, f.column("The outcome without a unit, to compare Gini coefficients.")] = None,
    effect: Annotated[str | None, f.column("What a unit adds, to compare total benefits.")] = None,
    out: Annotated[Path | None, f.file("Write every candidate's decision and its reason as CSV.")] = None,
    json: Annotated[Path | None, f.file("Write the summary as JSON.")] = None,
    plot: Annotated[Path | None, f.file("Draw the summary as .svg, .png or .pdf.")] = None,
    **flags: Any,
) -> None:
    """Give scarce units to candidates by a principle of justice, or compare principles.

    For example: causalfair allocate families.csv --units 40 --principle need:income --out chosen.csv
    """
    import pandas as pd

    from causalfair.auditing.outcome import result_json
    from causalfair.core.plotting import image
    from causalfair.inputs.files.reading import Request
    from causalfair.inputs.files.writing import spreadsheet_csv, write_files
    from causalfair.report.census import Census
    from causalfair.report.withholding import checked_min_group, withheld

    f.check_outputs([out, json, plot], [data])
    principles = {words: _principle(words) for words in principle}
    if combine is not None:
        principles = {combine: _combined(combine, list(principles.values()))}
    given = f.keywords(flags)
    file_options: Any = {key: given[key] for key in FILE if key in given}
    ids = [given["id"]] if "id" in given else []
    table, notes = Request([], [], ids, file_options, may_stay=False).open(data)
    options: dict[str, Any] = {"units": units, "threshold": threshold, "reserved": f.amounts("reserved", reserved)}
    options |= {key: given[key] for key in ("protected", "id", "seed") if key in given}
    result: Any
    if len(principles) > 1 or effect is not None:
        result = cf.compare_principles(table, principles=principles, baseline=baseline, effect=effect, **options)
        decisions = result.selected
    else:
        result = cf.allocate(table, principle=next(iter(principles.values())), **options)
        decisions = result.candidates.drop(columns=ids)
    counts = {"allocation": Census(table).headcount(result, options)}
    result = replace(result, notes=(*notes, *result.notes))
    result = withheld({"allocation": result}, counts, checked_min_group(given.get("min_group")))["allocation"]
    contents: dict[Path, str | bytes] = {}
    if out is not None:
        contents[out] = spreadsheet_csv(pd.concat([table, decisions], axis="columns"))
    if json is not None:
        contents[json] = result_json(result)
    if plot is not None:
        contents[plot] = image(result.plot, picture_kind(plot))
    write_files(contents)
    print(result)
    if out is None:
        print("To see who is chosen and why, add --out decisions.csv.")


def _principle(words: str) -> Any:
    name, _, rest = words.partition(":")
    name, columns = name.strip().lower().replace("_", "-"), f.names([rest])
    check_choice("principle", name, _FORMS)
    if len(columns) != len(f.names([_FORMS[name].partition(":")[2]])):
        raise DataError(f"Write this principle as {_FORMS[name]}, not as {words!r}.")
    if name == "need-highest":
        return cf.Need(columns[0], "highest")
    return getattr(cf, name.title().replace("-", ""))(*columns)


def _combined(how: str, principles: list[Any]) -> Any:
    weights = f.names([how])
    if len(weights) == len(principles) and all(weight.replace(".", "", 1).isdecimal() for weight in weights):
        return cf.Weighted(dict(zip(principles, map(float, weights), strict=True)))
    if how not in ("hierarchy", "conjunctive", "disjunctive"):
        raise DataError(
            f"combine={how!r} must be hierarchy, conjunctive, disjunctive, or one weight for each principle."
        )
    return getattr(cf, how.title())(*principles)
