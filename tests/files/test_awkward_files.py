"""Files that are easily misread. Each gives its right table, in memory and on disk, or an error that says why."""

import gzip
import io
import warnings
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import causalfair as cf
from causalfair.inputs.files import reading, unpacking
from causalfair.inputs.files.cell_types import Survey
from causalfair.inputs.tables import column_names, select_columns
from causalfair.inputs.tables.frames import is_lazy


@pytest.fixture(params=["in memory", "on disk"])
def read(request, tmp_path, monkeypatch):
    """Save some content and give back its columns as lists, with None for a blank."""
    monkeypatch.setattr(reading, "LARGE_BYTES", 0 if request.param == "on disk" else 1 << 30)

    def read(content, name="table.csv", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        table = cf.open_table(tmp_path / name, **options)
        assert is_lazy(table) == (request.param == "on disk")
        return lists(table)

    return read


def lists(table):
    frame = select_columns(table, column_names(table))
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in frame.items()}


def days(*texts):
    return [text and pd.Timestamp(text) for text in texts]


PLAIN = {"team": ["a", "b", "a"], "wage": [1, 2, 3]}
RIGHT = {
    "old Mac line ends": ("team,wage\ra,1\rb,2\ra,3\r", PLAIN),
    "mixed line ends": ("team,wage\r\na,1\nb,2\ra,3", PLAIN),
    "lines of spaces": ("team,wage\na,1\n  \nb,2\n , \na,3\n \n", PLAIN),
    "a dated title": ("Printed:,2023-05-06\nteam,wage\na,1\nb,2\na,3\n", PLAIN),
    "a title with commas": ("Wages, all sites, spring\nteam,wage\na,1\nb,2\na,3\n", PLAIN),
    "a repeated header": ("team,wage\na,1\nteam,wage\nb,2\na,3\n", PLAIN),
    "spare delimiters": ("team,wage\na,1,\nb,2,\na,3,\n", PLAIN),
    "spaces before quotes": ('team, wage\n"a", "1"\n"b", "2"\n"a", "3"\n', PLAIN),
    "a line break in the header": ('team,"wage\n(net)"\na,1\nb,2\n', {"team": ["a", "b"], "wage\n(net)": [1, 2]}),
    "a line break in the last cell": ('n,say\n1,x\n2,"y\nNote: z"\n', {"n": [1, 2], "say": ["x", "y\nNote: z"]}),
    "a blank first name": (",wage\na,1\nb,2\n", {"Unnamed: 0": ["a", "b"], "wage": [1, 2]}),
    "names that differ in case": ("Wage,wage\n1,5\n2,6\n", {"Wage": [1, 2], "wage": [5, 6]}),
    "a last row with blanks": ("team,wage\na,1\nb,2\n\na,\n", {"team": ["a", "b", "a"], "wage": [1, 2, None]}),
    "a rating in the last row": ("x,n\nGood,1\nAverage,2\n", {"x": ["Good", "Average"], "n": [1, 2]}),
    "only decimal commas": ("x;y\n" + "1,5;2,25\n" * 40, {"x": [1.5] * 40, "y": [2.25] * 40}),
    "one repeated symbol": ("x,y\n" + "Д,\u22122.5\n" * 300, {"x": ["Д"] * 300, "y": [-2.5] * 300}),
    "pounds": ("x,y\na,£950\nb,£975\n", {"x": ["a", "b"], "y": [950, 975]}),
    "a mark from another column": ("x\ty\n1.250\t0,5\n800\t1,5\n", {"x": [1250, 800], "y": [0.5, 1.5]}),
    "mixed ids": ("id,n\n71,1\n72,1\nX-3,1\n", {"id": ["71", "72", "X-3"], "n": [1] * 3}),
    "long ids": ("id,n\n9007199254740995,1\nNA,1\n", {"id": [9007199254740995, None], "n": [1, 1]}),
    "longer ids": (f"id,n\n{'9' * 20},1\n12,1\n", {"id": ["9" * 20, "12"], "n": [1, 1]}),
    "leading zeros": ("zip,n\n10001,1\n02134,1\n", {"zip": ["10001", "02134"], "n": [1, 1]}),
    "grades": ("grade,n\n2.1,1\n2.10,1\n", {"grade": ["2.1", "2.10"], "n": [1, 1]}),
    "bands among numbers": ("x,n\n38,1\n41,1\n>50%,1\n", {"x": ["38", "41", ">50%"], "n": [1] * 3}),
    "day first": ("d,n\n03/04/2021,1\n25/04/2021,1\n", {"d": days("2021-04-03", "2021-04-25"), "n": [1, 1]}),
    "month first": ("d,n\n3/4/21,1\n4/25/65,1\nNA,1\n", {"d": days("2021-03-04", "1965-04-25", None), "n": [1] * 3}),
    "named months": ('d,n\n3 Apr 2021,1\n"April 3, 2021",1\n', {"d": days("2021-04-03") * 2, "n": [1, 1]}),
    "zones": ("d,n\n2021-06-01T22:30+02:00,1\n2021-06-01T20:30Z,1\n", {"d": days("2021-06-01 20:30") * 2, "n": [1, 1]}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", RIGHT)
def test_the_right_table(read, case):
    assert read(RIGHT[case][0]) == RIGHT[case][1]


@pytest.mark.parametrize(
    "footer", ["Total,6", "TOTAL,", "Mean,", "\nPrepared by payroll", "Source: payroll, May, 2023", "Sum,6\n* net,"]
)
def test_totals_and_footnotes_are_left_out_aloud(read, footer):
    with pytest.warns(UserWarning, match="left out"):
        assert read(f"team,wage\na,1\nb,2\na,3\n{footer}\n") == PLAIN


@pytest.mark.parametrize(
    ("content", "cause", "option", "expected"),
    [
        ("x,n\na,1\nb,2\nTotal,1\nTotal,2\n", "'Total'.*skip_footer=2", {"skip_footer": 2}, [1, 2]),
        ("x,n\nTotal,1\nPart,2\nTotal,1\n", "skip_footer=0 keeps", {"skip_footer": 0}, [1, 2, 1]),
        ("x\tn\na\t2.500 €\nb\t800 €\n", r"'2\.500 €'.*decimal=", {"decimal": ","}, [2500, 800]),
        ("x,n\na,03/04/2021\n", "'03/04/2021'.*day_first=", {"day_first": False}, days("2021-03-04")),
        ("Site,North,\nx,y,n\na,b,1\n", "skip_rows=", {"skip_rows": 1}, [1]),
        ("x,n\na,1\nb,2\nc\n", "line 4 should have 2 cells", {"skip_footer": 1}, [1, 2]),
        ("x,n\na,1\n".encode("utf-16-le"), "encoding=", {"encoding": "utf-16-le"}, [1]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, cause, option, expected):
    with pytest.raises(cf.DataError, match=cause):
        read(content)
    assert read(content, **option)["n"] == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", 'x,y\na,1\nb,"2\nc,3\nd,4\n', "never closed"),
        ("t.csv", "x,d\na,13/01/2021\nb,01/13/2021\n", "mixes dates"),
        ("t.csv", "x,d\na,30.02.2021\n", "'30.02.2021', which is no date"),
        ("t.csv.gz", gzip.compress(b"x,y\n" + b"a,1\n" * 999)[:-12], "ended before"),
        ("t.jsonl", '{"x": 1}\n[2]\n', "record 2 is not an object"),
        ("t.jsonl", '{"x": 1}\n{"x": \n', "line 2 is not valid JSON"),
        ("t.dta", b"<stata_dta><header><release>118", "cut short"),
        ("t.sas7bdat", b"\0" * 99, "damaged"),
        ("t.xlsx", b"PK no workbook", "t.xlsx"),
        ("t.parquet", b"PAR1 and no more", "t.parquet"),
    ],
)
def test_a_damaged_file_names_the_cause(read, name, content, cause):
    with pytest.raises(cf.DataError, match=cause):
        read(content, name)


def test_what_comes_after_the_first_batch_still_counts(read, monkeypatch):
    monkeypatch.setattr("causalfair.inputs.files.delimited.BATCH_BYTES", 256)
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 256)
    table = read(("a;b;c;d;e\n" + "x;7;1.500;01/02/2020;7\n" * 200 + " é ;08;2,5;02/20/2020;0,5\n").encode("cp1252"))
    assert [column[0] for column in table.values()] == ["x", "7", 1500, pd.Timestamp("2020-01-02"), 7]
    assert [column[-1] for column in table.values()] == ["é", "08", 2.5, pd.Timestamp("2020-02-20"), 0.5]


def test_labels_keep_their_spelling_and_a_folder_above_is_no_column(read):
    assert read("x,year\n1.50,1\n2e3,2\n", "year=1999/t.csv", labels="x") == {"x": ["1.50", "2e3"], "year": [1, 2]}


def test_a_wide_file_looks_at_its_other_columns_once(read, monkeypatch):
    looks, of = [], Survey.of
    monkeypatch.setattr(Survey, "of", lambda name, text: looks.append(name) or of(name, text))
    table = read(",".join(f"m{index}" for index in range(30)) + "\n" + ",".join(['"$2,750"'] * 30))
    assert (list(table.values()), len(looks)) == ([[2750]] * 30, 30)


def test_sizes_count_what_a_file_expands_to(tmp_path, monkeypatch):
    packed, rows = tmp_path / "t.csv.gz", 50_000
    packed.write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * rows))
    pq.write_table(pa.table({"x": [1] * rows}), tmp_path / "t.parquet")
    monkeypatch.setattr(reading, "LARGE_BYTES", rows)
    monkeypatch.setattr(reading, "MAX_TABLE_BYTES", rows)
    for path in (packed, tmp_path / "t.parquet"):
        assert path.stat().st_size < rows
        assert len(cf.open_table(path)) == rows
        with pytest.raises(cf.DataError, match="open_table"):
            cf.read_table(path)
    monkeypatch.setattr(unpacking, "MAX_EXPANDED_BYTES", rows)
    with pytest.raises(cf.DataError, match="expands to over 50,000 bytes"):
        cf.open_table(packed)


def workbook(tmp_path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    hidden = book.create_sheet("lookups")
    hidden.append(["unused"])
    hidden.sheet_state = "hidden"
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_typed_cell_is_never_parsed_again(tmp_path, decimal):
    rows = [["x", "y", "id", "day"], [3.125, "2,5", 7, days("2021-03-04")[0]], ["n/a", 4.375, "B-2", "25.03.2021"]]
    expected = {"x": [3.125, None], "y": [2.5, 4.375], "id": ["7", "B-2"], "day": days("2021-03-04", "2021-03-25")}
    assert lists(cf.read_table(workbook(tmp_path, rows), decimal=decimal)) == expected
    (tmp_path / "t.jsonl").write_text('{"x": 3.125, "y": "$2,750.00"}\n{"x": "NA", "y": 4.375, "z": true}\n')
    expected = {"x": [3.125, None], "y": [2750, 4.375], "z": [None, True]}
    assert lists(cf.read_table(tmp_path / "t.jsonl", decimal=decimal)) == expected


def test_the_margins_of_a_sheet(tmp_path):
    rows = [["Wages"], [], ["team", "wage"], ["a", 1], [None, 2], ["b", 3], [], ["From the payroll"]]
    with pytest.warns(UserWarning, match="1 row"):
        assert lists(cf.read_table(workbook(tmp_path, rows, ["A4:A5"]))) == {"team": list("aab"), "wage": [1, 2, 3]}
    with pytest.raises(cf.DataError, match="skip_rows"):
        cf.read_table(workbook(tmp_path, [["team", "site", "Wage"], [None, None, "net", "gross"], ["a", "b", 1, 2]]))


def test_a_formula_with_no_stored_value_is_no_blank(tmp_path):
    path = workbook(tmp_path, [["team", "wage", "extra"], ["a", 1, 5], ["b", 2, "=B3*2"], ["Total", "=B2+B3", 9]])
    with pytest.raises(cf.DataError, match="'extra' has formulas with no stored value, first in row 3"):
        cf.read_table(path)
    with pytest.warns(UserWarning, match="left out"):
        assert lists(cf.read_table(path, columns="wage")) == {"wage": [1, 2]}


@pytest.mark.parametrize(
    ("ending", "write"),
    [
        ("zsav", partial(pyreadstat.write_sav, compress=True)),
        ("por", pyreadstat.write_por),
        ("xpt", pyreadstat.write_xport),
    ],
)
def test_compressed_and_portable_statistical_files(tmp_path, ending, write):
    write(pd.DataFrame({"TEAM": ["007", "", "b"], "WAGE": [1.25, 2.5, None]}), str(tmp_path / f"t.{ending}"))
    assert lists(cf.read_table(tmp_path / f"t.{ending}")) == {"TEAM": ["007", None, "b"], "WAGE": [1.25, 2.5, None]}


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_value_labels_make_categories_only_where_most_values_have_one(tmp_path, ending):
    labels = {"team": {1: "day", 2: "night", 3: "night"}, "years": {40: "40 or more"}}
    frame = pd.DataFrame({"team": [1, 2, 3], "years": [5, 12, 40]})
    getattr(pyreadstat, f"write_{ending}")(frame, str(tmp_path / f"t.{ending}"), variable_value_labels=labels)
    table = cf.read_table(tmp_path / f"t.{ending}")
    assert lists(table) == {"team": ["day", "night", "night"], "years": [5, 12, 40]}
    assert not table["team"].cat.ordered


def test_a_folder_gives_its_live_rows(tmp_path):
    folder = tmp_path / "wage=0" / "table"
    for name, wage in (("team=a/1.pq", 1), ("team=b%20c/2", 2), ("_temporary/0/3.parquet", 3), (".4.parquet", 4)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"wage": [wage]}), folder / name)
    (folder / "_SUCCESS").touch()
    assert lists(cf.open_table(folder)) == lists(cf.read_table(folder)) == {"wage": [1, 2], "team": ["a", "b c"]}
    (folder / "_delta_log").mkdir()
    with pytest.raises(cf.DataError, match="Delta Lake"):
        cf.open_table(folder)


def test_standard_input_and_a_header_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"team;wage\na;1\nb;2\na;3\n")))
    table = cf.read_table("-")
    assert lists(table) == PLAIN
    with warnings.catch_warnings(action="error"):
        table.loc[0, "wage"] = 9
    (tmp_path / "t.csv").write_text("team,wage\n")
    assert lists(cf.read_table(tmp_path / "t.csv")) == {"team": [], "wage": []}


def test_a_misspelt_option_is_named(tmp_path):
    with pytest.raises(cf.DataError, match="Did you mean 'skip_rows'"):
        cf.read_table(tmp_path / "t.csv", skiprows=1)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_blocks_are_never_cut_inside_a_quoted_cell(read, monkeypatch, line_end):
    monkeypatch.setattr("causalfair.inputs.files.delimited.BATCH_BYTES", 64)
    spellings = {'5" nail': '5" nail', '"a\n1,b\n"': "a\n1,b", '"""x"",\n2,"""': '"x",\n2,"', '"y,"': "y,", '""': None}
    cells = [*np.random.default_rng(0).choice(list(spellings), 300).tolist(), '"y,"']
    lines = ["n,say", '0,"y,"', *(f"{row},{cell}" for row, cell in enumerate(cells, 1))]
    expected = {"n": list(range(302)), "say": ["y,", *map(spellings.get, cells)]}
    assert read(line_end.join(lines), delimiter=",") == expected


def test_a_late_byte_that_is_not_utf8_settles_the_encoding(read):
    assert read(("x,n\n" + "plain,1\n" * 5_000 + "café,2\n").encode("cp1252"))["x"][-1] == "café"


@pytest.mark.parametrize("cell", ["plain", '"two\r\nlines"'])
def test_no_cell_changes_where_a_block_is_parsed_in_pieces(read, monkeypatch, cell):
    monkeypatch.setattr("causalfair.inputs.files.delimited._LEAST_PIECE_BYTES", 31)
    monkeypatch.setattr("causalfair.inputs.files.delimited._PIECE_BYTES_A_COLUMN", 0)
    content = "n,say\r\n" + "".join(f"{row},{cell}\r\n" for row in range(200)) + "200,end\r\n"
    assert read(content) == {"n": list(range(201)), "say": [cell.strip('"')] * 200 + ["end"]}
    if cell == "plain":
        with pytest.raises(cf.DataError, match="line 152 should have 2 cells"):
            read(content.replace("150,", "150,,"))
