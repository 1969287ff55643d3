"""The flags that commands share, and turning their text into keywords."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from causalfair.core.errors import DataError

Words = list[str] | None


def _flag(help: str, metavar: str) -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


def column(help: str) -> Any:
    return _flag(help, "COLUMN")


def columns(help: str) -> Any:
    return _flag(help, "A,B,...")


def file(help: str) -> Any:
    return _flag(help, "FILE")


def number(help: str) -> Any:
    return _flag(help, "NUMBER")


def text(help: str, metavar: str = "TEXT") -> Any:
    return _flag(help, metavar)


Protected = Annotated[Words, columns("The column that holds the groups; several for intersections.")]
Prediction = Annotated[str | None, column("The decision or score under audit.")]
Outcome = Annotated[str | None, column("What really happened. With no prediction, this is what is audited.")]
Covariates = Annotated[Words, columns("What makes people comparable.")]
Graph = Annotated[str | None, file("A causal graph, or one written out: 'sex -> job -> pay; sex -> pay'.")]
Shares = Annotated[Words, text("Each group's share of the population, or its count.", "GROUP=N,...")]
Known = Annotated[Words, text("A chance of selection known to occur in a group.", "GROUP=P")]
Deterministic = Annotated[bool | None, Option("--deterministic", help="Selection follows a fixed rule.")]
Selected = Annotated[str | None, column("In a table of the whole population, who was selected.")]
Counts = Annotated[str | None, column("How many people each row stands for.")]
Weights = Annotated[str | None, column("Sampling weights.")]
Id = Annotated[str | None, column("What identifies a row.")]
Alpha = Annotated[float | None, number("One minus the confidence of intervals. Default 0.05.")]
Seed = Annotated[int | None, number("For every random step. Default 0.")]
Encoding = Annotated[str | None, text("The file's encoding, if it is misread.")]
Delimiter = Annotated[str | None, text("What separates the file's cells, if it is misread.")]
Decimal = Annotated[str | None, text("The decimal mark, '.' or ','.")]
Sheet = Annotated[str | None, text("The sheet of a workbook.")]
SkipRows = Annotated[int | None, number("How many rows stand above the header.")]
SkipFooter = Annotated[int | None, number("How many filled rows, such as totals, stand under the table.")]
DayFirst = Annotated[bool | None, Option("--day-first/--month-first", help="How to read a date such as 01/02/2024.")]
MinGroup = Annotated[int | None, number("Withhold what rests on fewer people. Default 5; 1 shows all.")]
Out = Annotated[Path | None, file("Write the report as one HTML page.")]
Json = Annotated[Path | None, file("Write the results as JSON; '-' prints them in place of the summary.")]
FailOn = Annotated[str | None, text("Exit with 1 on this or worse: violated, not_estimable, inconclusive.", "VERDICT")]
Criteria = Annotated[Words, columns("Apply --fail-on to these criteria or analyses alone.")]

FILE_OPTIONS = ("encoding", "delimiter", "decimal", "day_first", "sheet", "skip_rows", "skip_footer")
_NAMES = ("protected", "covariates", "exact", "given", "features", "resolving", "categorical", "only", "skip")
_IN_MESSAGES = (
    *_NAMES,
    *FILE_OPTIONS,
    "prediction",
    "outcome",
    "focal",
    "reference",
    "positive",
    "threshold",
    "favourable",
    "counts",
    "weights",
    "cluster",
    "id",
    "ordered",
    "missing",
    "sample",
    "target",
    "alpha",
    "tolerance",
    "seed",
    "min_group",
    "graph",
    "distance",
    "neighbours",
    "caliper",
    "effect",
    "unfair",
    "population_shares",
    "known_probability",
    "selected",
    "units",
    "reserved",
    "criteria",
    "fail_on",
    "combine",
    "principle",
)


def names(words: Words) -> list[str]:
    """Names from repeated flags and from commas. Double quotes keep a name with a comma whole."""
    return [name.strip() for row in csv.reader(words or [], skipinitialspace=True) for name in row if name.strip()]


def labels(words: Iterable[str]) -> Any:
    """One label, or a list. A comma before a space is part of the label, as in 'Asian, other'."""
    found = [label for word in words for label in re.split(r",(?! )", word)]
    return found[0] if len(found) == 1 else found


def amounts(flag: str, words: Words) -> dict[str, Any]:
    """`a=1,b=2` as a mapping."""
    found = {}
    for part in (part for word in words or [] for part in re.split(r"(?<=\d),\s*(?=[^=]*=)", word)):
        label, _, amount = part.rpartition("=")
        if not label or not re.fullmatch(r"\s*\d*\.?\d+(e-?\d+)?\s*", amount):
            raise DataError(f"--{flag.replace('_', '-')} takes NAME=NUMBER, not {part!r}.")
        found[label.strip()] = int(amount) if amount.strip().isdigit() else float(amount)
    return found


def _lists_by_column(flag: str, words: list[str]) -> dict[str, list[str]]:
    if not all("=" in word for word in words):
        raise DataError(f"--{flag} takes COLUMN=VALUE,VALUE, once for each column.")
    return {word.partition("=")[0]: names([word.partition("=")[2]]) for word in words}


def keywords(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the keys of a spec."""
    given = {key: value for key, value in flags.items() if value is not None and value not in ([], ())}
    for key, value in given.items():
        if key in _NAMES:
            given[key] = names(value)
        elif key in ("focal", "reference"):
            given[key] = labels(value)
        elif key in ("population_shares", "known_probability"):
            given[key] = amounts(key, value)
        elif key in ("ordered", "missing"):
            given[key] = _lists_by_column(key, value)
        elif key == "caliper":
            given[key] = amounts(key, [value]) if "=" in value else amounts(key, [f"all={value}"])["all"]
        elif key == "positive":
            # A label may hold an equals sign, as '<=50K' does.
            parts = [re.fullmatch(r"([^=<>!]+)=(.+)", word) for word in value]
            given[key] = {part[1]: labels([part[2]]) for part in parts if part} if all(parts) else labels(value)
        elif key == "delimiter":
            given[key] = "\t" if value in (r"\t", "tab") else value
    return given


def in_flags(message: str) -> str:
    """A message's `keyword=value` as the command line spells it."""
    message = message.replace("day_first=True", "--day-first").replace("day_first=False", "--month-first")
    message = re.sub(r"\b(missing|positive)=\{'([^']*)': \['?([^\]']*)'?\]\}", r"\1='\2=\3'", message)
    message = re.sub(r"\b(categorical)=\[('[^']*')\]", r"\1=\2", message)
    return re.sub(
        rf"(?<!\S)({'|'.join(_IN_MESSAGES)})=(?=(['\w\[{{-])?)",
        lambda found: f"--{found[1].replace('_', '-')}" + " " * bool(found[2]),
        message,
    )


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Any]) -> None:
    """Refuse, before any work, a file that would replace an input or another output, or that has no folder."""
    taken = [Path(os.path.realpath(path)) for path in inputs if isinstance(path, str | Path)]
    for path in (path for path in outputs if path is not None and str(path) != "-"):
        real = Path(os.path.realpath(path))
        if any(real == other or (real.is_file() and other.is_file() and real.samefile(other)) for other in taken):
            raise DataError(f"Writing {str(path)!r} would replace another file of this run. Choose another name.")
        if real.is_dir():
            raise DataError(f"Cannot write {str(path)!r}: it is a folder. Name a file.")
        if not real.parent.is_dir():
            raise DataError(f"Cannot write {str(path)!r}: there is no folder {str(path.parent)!r}.")
        taken.append(real)
