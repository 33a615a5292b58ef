"""A file as people save it gives the table of the clean one, or a message that names the cause."""

import gzip
import io
import random
import re
import unicodedata

import openpyxl
import pandas as pd
import pytest

import mnemogym
from mnemogym.people import sheet


def shuffled(text):
    header, *rows = text.splitlines()
    random.Random(0).shuffle(rows)
    return "\n".join([header, *rows])


SAVED = {
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda t: re.sub(r"(\d)\.(\d+)", r'"\1,\2"', t),
    "tabs in UTF-16": lambda t: t.replace(",", "\t").encode("utf-16"),
    "byte-order mark": lambda t: t.encode("utf-8-sig"),
    "Windows": lambda t: t.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": lambda t: t.replace("\n", "\r"),
    "separate accents": lambda t: unicodedata.normalize("NFD", t),
    "letter case": lambda t: t.upper().replace("ZOË", "Zoë"),
    "headings as words": lambda t: t.replace("_", " "),
    "blank rows": lambda t: t.replace("\n", "\n\n,,,\n"),
    "title": lambda t: f"Trees; participant data, May\n\n{t}",
    "shuffled": shuffled,
    "spaces before quotes": lambda t: re.sub(r",([a-z]+),", r', "\1",', t),
    "short rows": lambda t: t.replace(",,\n", "\n"),
    "spaces": lambda t: t.replace(",", " , "),
    "typographic minus": lambda t: t.replace("-", "−"),
    "whole numbers with a point": lambda t: t.replace(",50,", ",50.0,"),
    "NA for a miss": lambda t: t.replace(",,", ",NA,NA"),
    "joined files": lambda t: t.replace("007", t.splitlines()[0] + "\n007", 1),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(imported, trees, way):
    pd.testing.assert_frame_equal(imported(SAVED[way](trees)), imported(trees))


def test_a_long_file_gives_the_table_of_its_dataframe(imported, trees):
    frame = pd.read_csv(io.StringIO(trees), dtype=str)
    long = pd.concat(frame.assign(participant=f"s{i}") for i in range(800)).drop(columns="trial")
    long["response_time"] = [str(1 + row / 1024) for row in range(len(long))]
    spaced = long.assign(phase=long["phase"].where(long["context"] == "1", " " + long["phase"]))
    expected = mnemogym.import_trials(long.reset_index(drop=True), "EGO-Flesch-v0").table()
    pd.testing.assert_frame_equal(imported(spaced), expected)


def test_utf_8_is_never_taken_for_another_encoding(imported, trees):
    table = imported(trees.replace("Zoë", "Ann").replace("-", "−"))
    assert table["reward_if_accepted"].min() == -50


def test_other_formats_give_the_clean_table(imported, trees):
    clean = imported(trees)
    frame = pd.read_csv(io.StringIO(trees), dtype={"participant": str})
    frame.to_parquet("t.parquet")
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"Read me": ["notes"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Trials", index=False, startrow=2, startcol=1)
    pd.testing.assert_frame_equal(imported(None, name="t.parquet"), clean)
    pd.testing.assert_frame_equal(imported(None, name="t.xlsx"), clean)
    pd.testing.assert_frame_equal(imported(gzip.compress(trees.encode()), name="t.csv.gz"), clean)

    book = openpyxl.load_workbook("t.xlsx")
    book.copy_worksheet(book["Trials"])
    book.save("t.xlsx")
    assert "--sheet" in imported(None, name="t.xlsx")
    pd.testing.assert_frame_equal(imported(None, "--sheet", "Trials", name="t.xlsx"), clean)


def test_another_encoding_can_be_named(imported, trees):
    saved = trees.replace("Zoë", "Łucja").encode("cp1250")
    assert "Łucja" in set(imported(saved, "--encoding", "cp1250")["participant"])
    imported(saved)
    assert "read as Windows-1252" in imported.printed
    assert "--encoding" in imported(saved, "--encoding", "no-such-encoding")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("blocked,4,", "blocked,2,", ["Row 4", "duplicate of row 3"]),
        ("007,interleaved,3", "007,mixed,3", ["Row 8", "'mixed'", "--condition"]),
        ("train,2,1,2", "train,2,6,2", ["Row 3", "leafiness '6'", "1 to 5"]),
        ("train,2,1,2", "train,2,1.5,2", ["Row 3", "whole"]),
        ("train,2,1,2", "train,2,,2", ["Row 3", "needs a value"]),
        ("2,-25,0,0.5", "2,-20,0,0.5", ["Row 3", "-20", "'Zoë'"]),
        ("25,1,0.75", "25,left,0.75", ["Row 4", "--recode"]),
        ("25,1,0.75", "25,1,0,75", ["Row 4", "more cells"]),
        ("25,1,0.75", '25,1,"0.75', ["row 4", "quotes"]),
        (
            "0.5\nZoë,blocked,4,test,1,4,4,25,1,",
            '"0.5\nZoë,blocked,4,test,1,4,4,25,1,"',
            ["quotes"],
        ),
        ("blocked,10,", 'blocked,"1,000",', ["Row 5", "thousands"]),
        ("Zoë,blocked,10", "zoë,blocked,10", ["Row 5", "'zoë'", "'Zoë'"]),
        ("Zoë,blocked,10", "Zo\x1b[0m,blocked,10", ["Row 5", "printable"]),
        ("10,test", "10,", ["Row 5", "phase"]),
        ("participant", "subject", ["participant", "subject", "--column"]),
        ("response_time", "Trial", ["two columns for trial"]),
        (",action", ",response", ["correct", "action", "--column"]),
    ],
)
def test_a_refusal_names_the_row_and_the_reason(imported, trees, old, new, words):
    message = imported(trees.replace(old, new))
    assert [word for word in words if word not in message] == []


def test_rows_are_numbered_as_a_spreadsheet_shows_them(imported, trees):
    assert "Row 5 " in imported("A title\n\n" + trees.replace("train,2,1,2", "train,2,6,2"))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz", "t.xls"])
def test_a_file_that_is_not_what_its_name_says_is_refused(imported, trees, name):
    assert re.search("Save (it|the table)", imported(trees, name=name))


def test_empty_tables_and_those_past_the_limits_are_refused(imported, trees, monkeypatch):
    assert "header" in imported("")
    assert "no trials" in imported(trees.splitlines()[0])
    monkeypatch.setattr(sheet, "MAX_ROWS", 5)
    assert "over 5 rows" in imported(trees)
    monkeypatch.setattr(sheet, "MAX_BYTES", 1000)
    assert "MB" in imported(gzip.compress(b" " * 2000), name="t.csv.gz")


def test_quotes_around_every_cell_or_within_one_change_nothing(imported, trees):
    rows = [line.split(",") for line in trees.splitlines()]
    wrapped = "\n".join(",".join(f'"{cell}"' for cell in row) for row in rows)
    pd.testing.assert_frame_equal(imported(wrapped), imported(trees))
    page = '"<p class=""a"">one,\ntwo</p>"'
    within = "\n".join(f"{page},{line}" for line in trees.splitlines())
    pd.testing.assert_frame_equal(imported(within), imported(trees))


@pytest.mark.parametrize("cell", ["x" * 140_000, '"' + "x," * 70_000 + '"'], ids=["bare", "quoted"])
def test_a_huge_cell_in_an_unused_column_stops_nothing(imported, trees, cell):
    saved = trees.replace("response_time", "response_time,image").replace("1.25", f"1.25,{cell}")
    pd.testing.assert_frame_equal(imported(saved), imported(trees))


@pytest.mark.parametrize("cell", ["#DIV/0!", '"1,250"'])
def test_an_unreadable_response_time_is_left_empty_and_named(imported, trees, cell):
    table = imported(trees.replace("1.25", cell).replace("0.5", " \uff10.\uff15"))
    assert "left empty: 1, the first in row 2" in imported.printed
    assert table["response_time"].fillna(-1).tolist()[:3] == [-1, 0.5, 0.75]


def test_joined_files_may_each_have_a_title_a_mark_and_their_own_order(imported, trees):
    rows = [line.split(",") for line in trees.splitlines()]
    first, second = rows[:5], [row[::-1] for row in (rows[0], *rows[5:])]
    parts = [
        "\ufeffTrees\n" + "".join(f"{','.join(r)}\n" for r in part) for part in (first, second)
    ]
    pd.testing.assert_frame_equal(imported("".join(parts)), imported(trees))
