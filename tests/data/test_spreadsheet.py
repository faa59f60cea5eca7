import csv
import io
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import png, write_workbook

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
    for n, role in enumerate(["label", "domain", "slide"], 1):
        assert table.columns[role].texts() == [row[n] for row in ROWS]
    assert table.numbers["mpp"].tolist() == [0.5, 0.5, 0.25, 0.25]


def test_spellings_of_one_value_are_one_value(folder):
    zurich = unicodedata.normalize("NFD", "Zürich")
    rows = ["1,Zürich,Training", "1.0,ZÜRICH,Validation", f"10,{zurich},ID-val", "2,Zürich,test"]
    table = read(folder, "\nscans/a.png,".join(["image,class,centre,split", *rows]))
    assert (table.values("label"), table.values("domain")) == (("1", "2", "10"), ("Zürich",))
    assert table.columns["split"].texts() == ["train", "val", "id_val", "test"]


def test_a_label_that_says_it_is_missing_is_not_a_class(folder):
    labels = ["tumour", "tumour", "Tumour.", "tumour\x00", "\uff54umour", "n/a", "NA", "#DIV/0!", "<NA>", "-", "."]
    table = read(folder, "\nscans/a.png,".join(["path,label", *labels]))
    assert table.columns["label"].texts() == ["tumour"] * 5 + [""] * 6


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
        ('path,label,notes\nscans/a.png,1,"odd\nscans/c.png,0,\n', "row 2.*close its quote"),
        ('path,label,notes\nscans/a.png,1,"odd\nscans/c.png,0,\nscans/d.png,0,about 5"\n', "row 2.*close its quote"),
        ('path,notes,label\nscans/a.png,"odd,1\nscans/c.png,"so" it is,0\n', "row 2.*close its quote"),
        ("path,mpp\nscans/a.png,0.5\nscans/c.png,fine", "row 3.*mpp 'fine'"),
        ("path,label\n", "no rows"),
        ("", "no image column"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(folder, text, cause):
    with pytest.raises(sam.InputError, match=cause):
        read(folder, text)


def test_line_breaks_in_a_heading_or_a_note_are_read(folder):
    table = read(folder, 'path,"Patient\nID",notes\nscans/a.png,p1,"dark, torn\nand old, too"\nscans/c.png,p2,\n')
    assert table.columns["patient"].texts() == ["p1", "p2"] and table.where(1).endswith("row 5)")


def test_numbers_are_read_however_they_were_typed(folder):
    table = read(folder, "path;MPP;x_coord;Y\nscans/a.png;0,25;1e3;7\nscans/c.png;0.5 µm;-2;\nscans/d.png;n/a;0;8.0")
    np.testing.assert_equal(dict(table.numbers), {"mpp": [0.25, 0.5, np.nan], "x": [1000, -2, 0], "y": [7, np.nan, 8]})


def test_a_workbook_is_a_table(folder):
    rows = [["Spring study"], [], ["path", "label", "patient"], ["scans/a.png", 1, 12345678901], ["scans/c.png", 0, ""]]
    write_workbook(folder / "book.xlsx", {"About": [["Read me"]], "Patches": rows}, merged="C4:C5")
    table = sam.read_table(folder / "book.xlsx")
    assert table.columns["label"].texts() == ["1", "0"] and table.columns["patient"].texts() == ["12345678901"] * 2
    assert table.image(1)[0, 0, 0] == 2 and table.where(1) == "scans/c.png (book.xlsx, row 5)"
    with pytest.raises(sam.InputError, match="sheets train, test"):
        sam.read_table(write_workbook(folder / "book.xlsx", {"train": rows, "test": rows}))
    (folder / "book.xlsx").write_text("path\nscans/a.png")
    with pytest.raises(sam.InputError, match="as a workbook"):
        sam.read_table(folder / "book.xlsx")


def test_ids_without_an_ending_are_found_under_a_folder(folder, tmp_path):
    for n, name in enumerate(["a.1.PNG", "deep/er/b.png", "one/twin.png", "two/twin.png"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(png(np.full((4, 4, 3), n, np.uint8)))
    table = read(folder, "id,label\na.1,0\nb,1\ntwo/twin,1", images=tmp_path)
    assert [(table.name(n), table.image(n)[0, 0, 0]) for n in range(3)] == [("a.1", 0), ("b", 1), ("two/twin", 3)]
    with pytest.raises(sam.InputError, match=r"could be one/twin\.png, two/twin\.png"):
        read(folder, "id\ntwin", images=tmp_path)
    with pytest.raises(sam.InputError, match=r"does not exist, nor do 1 more: b .*--images"):
        read(folder, "id\na.1\nb")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,024", "96"], [1024, 96]),
        (["1.024", "0"], [1024, 0]),
        (["12 288", "1"], [12288, 1]),
        (["1.024", "2.500"], [1.024, 2.5]),
    ],
)
def test_positions_may_have_thousands_marked(folder, cells, expected):
    table = read(folder, "path;x;y" + "".join(f"\nscans/a.png;{cell};0" for cell in cells))
    assert table.numbers["x"].tolist() == expected
