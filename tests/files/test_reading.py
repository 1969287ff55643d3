import bz2
import gzip
import zipfile

import pandas as pd
import pytest

import causalfair as cf
from causalfair.inputs.files import reading
from causalfair.inputs.files.writing import spreadsheet_csv, write_files

CLEAN = pd.DataFrame(
    {
        "language": ["Español", "None", "NA", "Español"],
        "pay": [1234.5, 20000.25, 7.0, None],
        "share": [0.45, 0.5, 0.125, 1.0],
        "hired": ["yes", "no", "no", "yes"],
    }
)
TEXT = CLEAN.to_csv(index=False)
GERMAN = "language;pay;share;hired\nEspañol;1.234,50 €;45 %;yes\nNone;20.000,25 €;50 %;no\nNA;7,00 €;12,5 %;no\n"
GERMAN += "Español;;100 %;yes\n"
AMERICAN = 'language,pay,share,hired\nEspañol,"$1,234.50",45%,yes\nNone,"$20,000.25",50%,no\nNA,$7,12.5%,no\n'
AMERICAN += "Español,NA,100%,yes\n"
FORMS = {
    "clean.csv": TEXT.encode(),
    "tabs.tsv": TEXT.replace(",", "\t").encode(),
    "semicolons.csv": TEXT.replace(",", ";").replace(".", ",").encode(),
    "bom.csv": TEXT.encode("utf-8-sig"),
    "windows.csv": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "utf16.txt": TEXT.replace(",", "\t").encode("utf-16"),
    "title.csv": ("Hiring 2024\n\n" + TEXT).encode(),
    "padded_title.csv": ("Hiring 2024,,,\n,,,\n" + TEXT).encode(),
    "empty_rows.csv": TEXT.replace("\nNone", "\n\n,,,\nNone").encode() + b"\n\n",
    "spaces.csv": TEXT.replace(",", " , ").encode(),
    "german.csv": GERMAN.encode("cp1252"),
    "american.csv": AMERICAN.encode(),
    "packed.csv.gz": gzip.compress(TEXT.encode()),
    "packed.csv.bz2": bz2.compress(TEXT.encode()),
    "lines.jsonl": CLEAN.to_json(orient="records", lines=True).encode(),
}


def assert_clean(table):
    pd.testing.assert_frame_equal(table, CLEAN, check_dtype=False)


def saved(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize("name", FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name):
    assert_clean(cf.read_table(saved(tmp_path, FORMS[name], name)))


@pytest.mark.parametrize("name", ["clean.csv", "title.csv", "american.csv", "packed.csv.gz", "windows.csv"])
def test_a_large_file_reads_the_same(tmp_path, monkeypatch, name):
    monkeypatch.setattr(reading, "LARGE_BYTES", 0)
    table = cf.open_table(saved(tmp_path, FORMS[name], name))
    assert_clean(table if isinstance(table, pd.DataFrame) else table.df())


def test_binary_formats(tmp_path):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    CLEAN.to_stata(tmp_path / "t.dta", write_index=False, version=118)
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", TEXT)
    for path in tmp_path.iterdir():
        assert_clean(cf.read_table(path))
        assert list(cf.read_table(path, columns=["hired", "pay"])) == ["hired", "pay"]


def test_a_workbook_with_two_sheets_asks_which(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        CLEAN.head(1).to_excel(book, sheet_name="old", index=False)
        CLEAN.to_excel(book, sheet_name="new", index=False)
    with pytest.raises(cf.DataError, match="sheet="):
        cf.read_table(tmp_path / "t.xlsx")
    assert_clean(cf.read_table(tmp_path / "t.xlsx", sheet="new"))


def test_an_ambiguous_mark_names_the_option_that_settles_it(tmp_path):
    path = saved(tmp_path, "a;pay\nf;1.234\nm;2.500\n")
    with pytest.raises(cf.DataError, match=r"1\.234.*decimal="):
        cf.read_table(path)
    assert list(cf.read_table(path, decimal=",")["pay"]) == [1234, 2500]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "empty"), ("a,b,c\n1,2,3\n4,5,6\n1,2,3,4,5\n7,8,9\n", "line 4"), ("a,pay\nf,$5\nm,€6\n", "mixes units")],
)
def test_a_broken_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(cf.DataError, match=cause):
        cf.read_table(saved(tmp_path, content))


def test_a_stray_word_never_makes_categories(tmp_path):
    table = cf.read_table(saved(tmp_path, "a,pay\n" + "f,1.5\nm,2.5\nf,3.5\n" * 3 + "m,tbd\n"))
    with pytest.raises(cf.DataError, match="'tbd'"):
        cf.score_metrics(table, protected="a", prediction="pay")
    assert cf.score_metrics(table, protected="a", prediction="pay", missing={"pay": ["tbd"]}).rows.used == 9


def test_spellings_of_one_label_are_one_group_and_say_so(tmp_path):
    table = cf.read_table(saved(tmp_path, "sex,hired\nFemale,Yes\nfemale ,no\nFemale,YES\nMale,yes\n"))
    result = cf.group_metrics(table, protected="sex", prediction="hired")
    assert list(result.tidy().query("term == 'selection_rate'")["estimate"]) == pytest.approx([2 / 3, 1])
    assert "'Female', 'female'" in result.notes[0]


def test_exported_text_cannot_run_as_a_formula():
    text = spreadsheet_csv(pd.DataFrame({"=name": ["=1+1", "@x", "plain"], "gap": [-1.0, 2, 3]}))
    assert text.decode().replace('"', "").splitlines() == ["\ufeff'=name,gap", "'=1+1,-1", "'@x,2", "plain,3"]


def test_a_failed_write_leaves_earlier_files_intact(tmp_path):
    earlier = saved(tmp_path, "earlier", "report.html")
    with pytest.raises(cf.DataError, match="missing"):
        write_files({earlier: "new", tmp_path / "missing" / "report.json": "{}"})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_labels_typed_differently_and_a_line_of_spaces(tmp_path):
    path = tmp_path / "typed.csv"
    path.write_text("town,hired\nKöln,1\n   \nKo\u0308ln,0\nKöln.,1\nBonn,0\n\uff22onn,1\n", encoding="utf-8")
    result = cf.group_metrics(cf.read_table(path), protected="town", prediction="hired")
    assert list(result.tidy().query("term == 'selection_rate'")["count"]) == [2, 3]
    assert "typed" in result.notes[0]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [("2", "2.5", 2.5), ("2", "$1200", 1200), ("2.5", "tbd", "tbd"), ("", "7", 7), ("low", " level 2 ", "level 2")],
)
def test_a_late_row_decides_the_type_of_its_column(tmp_path, monkeypatch, first, last, expected, lazy):
    monkeypatch.setattr(reading, "LARGE_BYTES", 0 if lazy else 1 << 30)
    table = cf.open_table(saved(tmp_path, "a,b\n" + f"1,{first}\n" * 5_000 + f"1,{last}\n"))
    assert (table.df() if lazy else table)["b"].iloc[-1] == expected


def test_a_ragged_line_far_down_is_named(tmp_path):
    with pytest.raises(cf.DataError, match="line 600002 should have 2 cells"):
        cf.read_table(saved(tmp_path, "a,b\n" + "1,2\n" * 600_000 + "1,2,3\n"))


def test_full_width_digits_are_numbers_and_superscripts_are_not(tmp_path):
    (tmp_path / "wide.csv").write_text(
        "pay,area\n\uff11\uff12\uff0e\uff15,10\u00b2\n\uff17,9\u00b2\n30,8\u00b2\n", encoding="utf-8"
    )
    table = cf.read_table(tmp_path / "wide.csv")
    assert table["pay"].tolist() == [12.5, 7, 30]
    assert table["area"].iloc[0] == "10\u00b2"
