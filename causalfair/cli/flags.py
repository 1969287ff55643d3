"""The flags that commands share, and turning their text into keywords."""

import csv
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from causalfair.core.errors import DataError
from causalfair.core.keywords import KEYWORDS, Form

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


Out = Annotated[Path | None, file("Write the report as one HTML page.")]
Json = Annotated[Path | None, file("Write the results as JSON; '-' prints them in place of the summary.")]
Tables = Annotated[Path | None, file("Write the findings and every table as an .xlsx workbook.")]
FailOn = Annotated[str | None, text("Exit with 1 on this or worse: violated, not_estimable, inconclusive.", "VERDICT")]
Criteria = Annotated[Words, columns("Apply --fail-on to these criteria or analyses alone.")]


# How typer reads a keyword of each form, and what its help shows for the value.
_SPELLINGS: dict[Form, tuple[Any, str]] = {
    Form.COLUMN: (str, "COLUMN"),
    Form.COLUMNS: (list[str], "A,B,..."),
    Form.NAMES: (list[str], "A,B,..."),
    Form.GROUPS: (list[str], "GROUP"),
    Form.POSITIVE: (list[str], "[COLUMN=]LABEL"),
    Form.BY_COLUMN: (list[str], "COLUMN=A,B,..."),
    Form.BY_GROUP: (list[str], "GROUP=N,..."),
    Form.WIDTHS: (str, "N|COLUMN=N,..."),
    Form.PATHS: (list[str], "PATH"),
    Form.WHOLE_NUMBER: (int, "NUMBER"),
    Form.NEIGHBOURS: (int, "NUMBER"),
    Form.NUMBER: (float, "NUMBER"),
    Form.TEXT: (str, "TEXT"),
    Form.GRAPH: (str, "FILE"),
}
_NEGATIONS = {"day_first": "/--month-first"}
# Keywords that have a flag, which an error's message then spells as one.
_FLAGS = {"units", "reserved", "criteria", "fail_on", "combine", "principle", "favourable", "for", "budget"}


def with_keywords[Command: Callable[..., None]](*keys: str) -> Callable[[Command], Command]:
    """Give a command a flag for each of these shared keywords. It receives them through its `**`."""

    def add_flags(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        shared = [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_shared_flag(key))
            for key in keys
        ]
        vars(command)["__signature__"] = signature.replace(parameters=[*own, *shared])
        _FLAGS.update(keys)
        return command

    return add_flags


def _shared_flag(key: str) -> Any:
    keyword = KEYWORDS[key]
    if keyword.form == Form.SWITCH:
        return Annotated[bool | None, Option(_as_flag(key) + _NEGATIONS.get(key, ""), help=keyword.summary)]
    kind, metavar = _SPELLINGS[keyword.form]
    return Annotated[kind | None, _flag(keyword.summary, metavar)]


def _as_flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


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
            raise DataError(f"{_as_flag(flag)} takes NAME=NUMBER, not {part!r}.")
        found[label.strip()] = int(amount) if amount.strip().isdigit() else float(amount)
    return found


def _lists_by_column(flag: str, words: list[str]) -> dict[str, list[str]]:
    if not all("=" in word for word in words):
        raise DataError(f"--{flag} takes COLUMN=VALUE,VALUE, once for each column.")
    return {word.partition("=")[0]: names([word.partition("=")[2]]) for word in words}


def keywords(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the keys of a spec."""
    given = {key: value for key, value in flags.items() if value is not None and value not in ([], ())}
    return {key: _parsed(key, value) if key in KEYWORDS else value for key, value in given.items()}


def _parsed(key: str, value: Any) -> Any:
    match KEYWORDS[key].form:
        case Form.COLUMNS | Form.NAMES:
            return names(value)
        case Form.GROUPS:
            return labels(value)
        case Form.BY_GROUP:
            return amounts(key, value)
        case Form.BY_COLUMN:
            return _lists_by_column(key, value)
        case Form.WIDTHS:
            return amounts(key, [value]) if "=" in value else amounts(key, [f"all={value}"])["all"]
        case Form.POSITIVE:
            # A label may hold an equals sign, as '<=50K' does.
            parts = [re.fullmatch(r"([^=<>!]+)=(.+)", word) for word in value]
            return {part[1]: labels([part[2]]) for part in parts if part} if all(parts) else labels(value)
    return "\t" if key == "delimiter" and value in (r"\t", "tab") else value


def in_flags(message: str) -> str:
    """A message's `keyword=value` as the command line spells it."""
    message = message.replace("day_first=True", "--day-first").replace("day_first=False", "--month-first")
    message = re.sub(r"\b(missing|positive)=\{'([^']*)': \['?([^\]']*)'?\]\}", r"\1='\2=\3'", message)
    message = re.sub(r"\b(categorical)=\[('[^']*')\]", r"\1=\2", message)
    return re.sub(
        rf"(?<!\S)({'|'.join(sorted(_FLAGS))})=(?=(['\w\[{{-])?)",
        lambda found: f"{_as_flag(found[1])} " if found[2] else _as_flag(found[1]),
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
