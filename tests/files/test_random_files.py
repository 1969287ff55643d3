"""Random tables, saved in random ordinary forms, come back equal or are refused as ambiguous."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.inputs.files import reading
from causalfair.inputs.tables import column_names, select_columns

TABLES = 150
WORDS = ["Zoë", "north", "a, b", 'the "big" one', "x;y", "Müller", "two\nlines", "None", "Q3", "well paid"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d"]


def random_column(rng, rows, decimal):
    """Values, and the text that a person's program would write for each."""
    kind = rng.choice(["whole", "fraction", "money", "percent", "date", "word", "code"])
    marks = str.maketrans(".,", ",." if decimal == "," else ".,")
    if kind == "date":
        values, form = (
            pd.Timestamp("1999-01-01") + pd.to_timedelta(rng.integers(0, 9_000, rows), "D"),
            rng.choice(DATES),
        )
        return list(values), [value.strftime(form) for value in values]
    if kind in ("word", "code"):
        values = rng.choice(WORDS, rows).tolist() if kind == "word" else [f"{n:05}" for n in rng.integers(1, 999, rows)]
        return values, values
    numbers = rng.normal(1, 1, rows) * 10 ** rng.integers(0, 6)
    if kind == "whole":
        return numbers.round().tolist(), [str(round(number)) for number in numbers]
    if kind == "percent":
        return (numbers.round(1) / 100).tolist(), [f"{number:.1f}%".translate(marks) for number in numbers.round(1)]
    digits = int(rng.integers(1, 5)) if kind == "fraction" else int(rng.choice([0, 2]))
    form = f"{{:.{digits}f}}" if kind == "fraction" else f"{{:,.{digits}f}} €"
    return numbers.round(digits).tolist(), [form.format(number).translate(marks) for number in numbers.round(digits)]


def random_file(rng, folder):
    rows, delimiter = int(rng.choice([3, 10, 80])), rng.choice(list(",;\t|"))
    decimal = "." if delimiter == "," else rng.choice([".", ","])
    expected, cells = {"who": [f"p{row}" for row in range(rows)]}, [[f"p{row}" for row in range(rows)]]
    for name in rng.choice(["Pay", "pay", "a.b", "née", "x y", 'say "so"'], rng.integers(1, 6), replace=False).tolist():
        values, text = random_column(rng, rows, decimal)
        blank = (rng.random(rows) < 0.15) & (np.arange(rows) > 0)
        expected[name] = [None if hidden else value for hidden, value in zip(blank, values, strict=True)]
        cells.append(["" if hidden else cell for hidden, cell in zip(blank, text, strict=True)])
    lines = [list(expected), *zip(*cells, strict=True)]
    if rng.random() < 0.3:
        lines.insert(rng.integers(1, len(lines)), [""] * int(rng.choice([0, len(cells)])))
    if rng.random() < 0.3:
        lines = [["Staff list"], [], *lines]
    if rng.random() < 0.3:
        lines += [[], ["Source: payroll"]]
    text, quoting = io.StringIO(), int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"])).writerows(lines)
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path = folder / rng.choice(["t.csv", "t.txt", "t.csv.gz"])
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path, pd.DataFrame(expected)


@pytest.mark.filterwarnings("ignore:Totals or footnotes")
def test_random_files_come_back_equal_or_refused(tmp_path, monkeypatch):
    refusals = []
    for seed in range(TABLES):
        path, expected = random_file(np.random.default_rng(seed), tmp_path)
        monkeypatch.setattr(reading, "LARGE_BYTES", 0 if seed % 3 == 0 else 1 << 30)
        try:
            table = cf.open_table(path)
        except cf.DataError as error:
            refusals.append(f"{seed}: {error}")
            continue
        found = select_columns(table, column_names(table))
        found, expected = (frame.astype(object).where(frame.notna(), None) for frame in (found, expected))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-12, obj=f"table {seed}")
    assert [refusal for refusal in refusals if "decimal=" not in refusal and "day_first=" not in refusal] == []
    assert len(refusals) < TABLES / 10
