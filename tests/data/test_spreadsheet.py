import csv
import io
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import png

import styleaugmix as sam

HEADER = ["path", "label", "hospital", "slide", "mpp"]
ROWS = [
    ["scans/a.png", "tumour", "Zürich", "NA", "0.5"],
    ["scans/é b.png", "normal", "Zürich", "05", "0.5"],
    ["scans/c.png", "tumour", "St Mary, London", "3E", "0.25"],
    ["scans/d.png", "normal", "St Mary, London", "5", "0.25"],
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    (folder / "scans").mkdir()
    for n, row in enumerate(ROWS):
        (folder / row[0]).write_bytes(png(np.full((4, 4, 3), n, np.uint8)))
    return folder


def read(folder, text, encoding="utf-8", **columns):
    (folder / "table.csv").write_bytes(text.encode(encoding))
    return sam.read_table(folder / "table.csv", sam.Columns(**columns))


@given(
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    heading=st.sampled_from([str, str.upper, str.title, " {} ".format]),
    cell=st.sampled_from([str, " {} ".format]),
    path=st.sampled_from([str, str.upper, lambda p: p.replace("/", "\\"), "./{}".format]),
    title=st.sampled_from([[], [["Patches, spring study"], []], [["Patches", "", "", "", ""]]]),
    empty=st.sampled_from([[], [[]], [[""] * 5]]),
    order=st.permutations(range(5)),
)
def test_a_table_reads_the_same_however_it_was_saved(
    folder, delimiter, ending, encoding, quoting, heading, cell, path, title, empty, order
):
    rows = [list(map(heading, HEADER)), *([cell(path(row[0])), *map(cell, row[1:])] for row in ROWS)]
    rows = [[row[n] for n in order] for row in rows]
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=ending, quoting=quoting).writerows(
        title + rows[:3] + empty + rows[3:] + empty
    )
    table = read(folder, text.getvalue(), encoding)
    assert [table.image(row)[0, 0, 0] for row in range(len(table))] == [0, 1, 2, 3]
    for n, role in enumerate(["label", "domain", "slide", "mpp"], 1):
        assert table.columns[role].texts() == [row[n] for row in ROWS]


def test_spellings_of_one_value_are_one_value(folder):
    zurich = unicodedata.normalize("NFD", "Zürich")
    rows = ["1,Zürich,Training", "1.0,ZÜRICH,Validation", f"10,{zurich},ID-val", "2,Zürich,test"]
    table = read(folder, "\nscans/a.png,".join(["image,class,centre,split", *rows]))
    assert (table.values("label"), table.values("domain")) == (("1", "2", "10"), ("Zürich",))
    assert table.columns["split"].texts() == ["train", "val", "id_val", "test"]


def test_a_label_that_says_it_is_missing_is_not_a_class(folder):
    labels = ["tumour", "tumour", "Tumour.", "tumour\x00", "\uff54umour", "n/a", "NA", "#DIV/0!"]
    table = read(folder, "\nscans/a.png,".join(["path,label", *labels]))
    assert table.columns["label"].texts() == ["tumour"] * 5 + [""] * 3


def test_flags_name_other_columns(folder):
    table = read(folder, "Study\nTile File;Grade;label\nscans/a.png;high;x", image="tile file", label="GRADE")
    assert table.values("label") == ("high",)


def test_one_column_is_a_table(folder):
    assert len(read(folder, "path\nscans/a.png\nscans/é b.png\n")) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "Title\npath,label\nscans/a.png,1\n\nscans/gone.png,0",
            r"scans/gone\.png \(table\.csv, row 5\) does not exist",
        ),
        ("path,label\n,1", "row 2.* has no image path"),
        ("tile,label\nscans/a.png,1", "tile, label.*--image-column"),
        ("path,label,Label\nscans/a.png,1,0", "two columns"),
        ("path,hospital,label\nscans/a.png,St Mary, London,1", "row 2.*more cells"),
        ('path,label\nscans/a.png,"1\nscans/c.png,0\n', "close its quote"),
        ("path,label\n", "no rows"),
        ("", "no image column"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(folder, text, cause):
    with pytest.raises(sam.InputError, match=cause):
        read(folder, text)
