"""The table is found among whatever else a file holds, and what is left out is said to be."""

import bz2
import datetime as dt
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.data.files import reader, text
from regjax.running.request import Request
from regjax.studies.predict import predict
from tests.helpers.paths import INPUTS, SAVED
from tests.helpers.reading import read


@pytest.mark.parametrize(
    ("name", "options", "rows", "line", "said"),
    [
        (
            "summary_block.csv",
            {"x": "a2013", "y": "a2021"},
            5,
            [-78.915929, 1.129056],
            "lines 8 to 9",
        ),
        (
            "sentinel.txt",
            {"missing": [-99.99]},
            5,
            [-1731.3675, 1.0201754],
            "2 left out for a missing value",
        ),
        ("percent.csv", {}, 4, [0.15, 194], "3% counts as 0.03"),
        ("ditto.csv", {"x": "x", "y": "y"}, 6, [0.08 / 3, 35.2 / 17.5], "lone quote in lines 3, 5"),
        ("hash.txt", {"x": "x", "y": "y"}, 5, [0.42, 1.8], ""),
        ("comment_header.txt", {"x": 2, "y": 3}, 5, [-1971.405, 0.99], "has no header"),
        ("r_table.txt", {"x": "height", "y": "weight"}, 5, [-70.1, 0.81], ""),
        ("footer_only.txt", {"x": "Year", "y": "Mean"}, 4, [-4591.5, 2.3], "line 7"),
        ("repeated_header.txt", {"x": "Year", "y": "Mean"}, 4, [-4591.5, 2.3], "line 4"),
        ("scope.csv", {"x": 3, "y": 4}, 5, [1.04, 5], ""),
        ("spectrum.txt", {}, 5, [-198.96, 0.5], "lines 1 to 7, 13"),
        ("settings_block.csv", {"x": "mass", "y": "signal"}, 4, [0.15, 1.94], "lines 1 to 4"),
        ("settings_block.csv", {}, 4, [0.15, 1.94], "lines 1 to 4"),
        ("two_titles.txt", {"x": "x", "y": "y"}, 4, [53.5, -8], "lines 1 to 2"),
        ("stacked.csv", {"x": "Time", "y": "A1"}, 4, [0.093, 8e-5], "data.lines=9:13"),
        (
            "stacked.csv",
            {"x": "Time", "y": "A1", "lines": "9:13"},
            4,
            [-0.007, 8e-5],
            "lines 1 to 7",
        ),
        (
            "stacked.csv",
            {"x": "Time", "y": "A1", "lines": "10:"},
            4,
            [-0.007, 8e-5],
            "lines 1 to 7",
        ),
        ("year_columns.csv", {"x": 1990, "y": "1992"}, 4, [13.063217, 1.1119701], "line 1"),
        ("small.csv.gz", {}, 4, [0.15, 1.94], ""),
        ("units.csv", {}, 4, [-0.1634361, 0.00514978], "engine is in cc"),
    ],
)
def test_files_from_instruments_and_agencies(name, options, rows, line, said):
    fit = regjax.fit(path=INPUTS / name, **options)
    assert fit.rows["used"] == rows and said in " ".join(str(fit).split())
    assert_allclose(fit.coefficients, line, 1e-6)


def test_a_run_of_nines_is_dropped_or_kept_only_when_asked():
    with pytest.raises(
        regjax.InputError,
        match=r"line 5, column 'level'.*data\.missing=\[-99\.99\].*data\.missing=\[\]",
    ):
        regjax.fit(path=INPUTS / "sentinel.txt")
    kept = regjax.fit(path=INPUTS / "sentinel.txt", missing=[])
    assert kept.rows["used"] == 7 and "data.missing=[]" in kept.record["command"]
    assert regjax.fit(*np.loadtxt(INPUTS / "sentinel.txt", skiprows=2).T).rows["used"] == 7
    assert read("x,y\n1,199\n2,499\n3,999\n").y[-1] == 999
    assert "looks like a code" in str(regjax.summarize(path=INPUTS / "sentinel.txt"))


def test_a_percent_is_a_hundredth_in_predictions_too():
    assert regjax.fit(path=INPUTS / "percent.csv").predict(["3%"]) == pytest.approx(
        0.15 + 194 * 0.03
    )


def test_a_unit_must_be_the_training_datas():
    fit = regjax.fit(path=INPUTS / "units.csv")
    assert fit.predict(["1200 cc"]) == fit.predict([1200])
    with pytest.raises(regjax.InputError, match="is in l, but the training data were in cc"):
        fit.predict(["1.2 l"])
    assert len(read("x,y\n1st,1\n2nd,2\n3rd,4\n", x="x", y="y").names) == 2


def test_two_digit_years_and_zones():
    fit = regjax.fit("day", "y", path=INPUTS / "short_years.csv")
    assert "since 1960-06-15" in str(fit) and "1960 to 1990" in str(fit)
    assert fit.predict(["15/06/62"]) == fit.predict(["1962-06-15"])
    with pytest.raises(regjax.InputError, match="either century"):
        read("x,y\n" + "".join(f"15/06/{year:02},1\n" for year in range(0, 100, 10)), x="x", y="y")
    zoned = read("x,y\n2024-01-01 10:00 GMT+2,1\n2024-01-01 11:00 GMT,2\n", x="x", y="y")
    assert zoned.x[:, 0].tolist() == [0, 3] and "since 2024-01-01 08:00:00" in zoned.notes[0]
    assert read("x,y\n10:00 GMT+2,1\n11:00 GMT,2\n", x="x", y="y").x[:, 0].tolist() == [8, 11]


def test_labels_and_keys_stay_text():
    fit = regjax.fit(path=INPUTS / "versions.csv", categorical="version")
    assert fit.params == pytest.approx(
        {"intercept": 1.05, "version[3.10]": 4, "version[3.9]": 3.05}
    )
    assert (
        "'AYR', 'Ayr' are separate levels"
        in read("x,y\nAyr,1\nAYR,2\nＡｙｒ,３．５\n", x="x", y="y").notes[-1]
    )
    key = 1234567890123456789
    Path("a.csv").write_text(f"id,x\n{key},1\n,2\n{key + 1000},3\n{key + 2000},4\n")
    Path("b.csv").write_text(f"id,y\n{key + 1},9\n{key + 1000},6\n{key + 2000},8\n")
    assert read(None, path=["a.csv", "b.csv"], key="id", x="x", y="y").y.tolist() == [6, 8]


def test_a_mark_for_one_column():
    path = INPUTS / "mixed_marks.csv"
    guessed = read(None, path)
    assert guessed.y[0] == 11250 and "data.decimal=sold:." in guessed.notes[0]
    for given in ("sold:.", {"sold": "."}, "."):
        data = read(None, path, decimal=given)
        assert (data.x[0, 0], data.y[0], data.notes) == (20.5, 11.25, [])


def test_tables_that_nothing_tells_apart():
    content = "gain,offset\n1,2\n3,4\n5,7\n\nx,y\n1,1\n2,3\n3,4\n4,6\n"
    with pytest.raises(regjax.InputError, match=r"data\.lines=1:4 or data\.lines=6:10"):
        read(content)
    assert (
        read(content, x="x", y="y").y.tolist()
        == read(content, lines="6:10").y.tolist()
        == [1, 3, 4, 6]
    )
    assert read("k,x,y\na,1,2\nb,2,3\nTotal,4,4\n", lines=":", x="x", y="y").y.tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    "middle", ["", "x,y,note", "# paused", "Run 2", ",,", '7,14,"\n8,16,a\n9,18,"', '7,14,"a\nb"']
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_large_file_reads_as_a_scan_would(middle, ending, monkeypatch):
    rows = [f"{i},{2 * i},a" for i in range(2000)]
    content = ending.join(["\ufeffTitle", "", "x,y,note", *rows[:1000], middle, *rows[1000:], ""])
    large = read(content)
    monkeypatch.setattr(text, "SAMPLES", ())
    scanned = read(content)
    assert (large.y.tolist(), large.notes, large.counts) == (
        scanned.y.tolist(),
        scanned.notes,
        scanned.counts,
    )
    assert len(large.y) == 2000 + middle.count("14") + 2 * middle.count("18")


def test_compressed_files_and_their_limit(monkeypatch):
    content = b"x,y\n1,2\n3,4\n"
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("folder/a.csv", content)
    assert read(None, "a.zip").y.tolist() == [2, 4]
    for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        assert read(module.compress(content), f"a.csv.{suffix}").y.tolist() == [2, 4]
        with pytest.raises(regjax.InputError, match="Cannot read"):
            read(module.compress(content)[:-9], f"a.csv.{suffix}")
    monkeypatch.setattr(reader, "MAX_UNPACKED", 10)
    with pytest.raises(regjax.InputError, match="limit of 10 bytes"):
        read(None, "a.zip")


def test_hidden_sheets_and_merged_cells():
    book = openpyxl.Workbook()
    book.active.append([1, 2])
    book.active.append([3, 4])
    sheet = book.create_sheet("Shown")
    for row in [["Title"], ["site", "y"], ["A", 1], [None, 2], ["B", 5], [None, 6]]:
        sheet.append(row)
    for cells in ("A1:B1", "A3:A4", "A5:A6"):
        sheet.merge_cells(cells)
    book.worksheets[0].sheet_state, book.active = "hidden", 1
    book.save("a.xlsx")
    data = read(None, "a.xlsx", x="site", y="y")
    assert (data.x[:, 0].tolist(), data.y.tolist()) == ([0, 0, 1, 1], [1, 2, 5, 6])


def test_the_types_of_pandas_and_arrow():
    days = [dt.date(2024, month, 1) for month in (1, 2, 3)]
    frame = pd.DataFrame(
        {
            "period": pd.period_range("2024-01", periods=3, freq="M"),
            "arrow": pd.array(days, pd.ArrowDtype(pa.date32())),
            "stamp": pd.array(pd.to_datetime(days), pd.ArrowDtype(pa.timestamp("us"))),
            "size": pd.Categorical(["small", "large", "small"], ["tiny", "small", "large"]),
            "tags": [[1], [2, 3], []],
            "x": [0, 31, 60],
            "y": [1, 63, 121],
        }
    )
    for name in ("period", "arrow", "stamp"):
        assert_allclose(regjax.fit(name, "y", data=frame).coefficients, [1, 2])
    assert regjax.fit("size", "y", data=frame).terms == ["intercept", "size[large]"]
    assert regjax.fit(frame, "y").terms == ["intercept", "x"]
    frame[["x", "y", "tags"]].set_index("x", drop=False).to_parquet("indexed.parquet")
    frame[["x", "y", "size"]].to_parquet("parts", partition_cols=["size"])
    for path in ("indexed.parquet", "parts"):
        assert_allclose(regjax.fit(path=path).coefficients, [1, 2])


def test_results_of_format_1_read_new_rows_as_they_did():
    saved = SAVED / "format1"
    assert regjax.load(saved / "percent").predict(["3%", "4%"]) == pytest.approx(
        [0.15 + 1.94 * 3, 0.15 + 1.94 * 4]
    )
    versions = regjax.load(saved / "versions")
    assert versions.predict(["3.10", "3.1", "3.9"]) == pytest.approx([3.05, 3.05, 4.1])
    again = regjax.load(regjax.load(saved / "percent").save("again", plots=False))
    assert again.predict(["3%"]) == pytest.approx(0.15 + 1.94 * 3)


def test_predict_reads_its_file_once(monkeypatch):
    regjax.fit([1, 2, 3], [2, 4, 6], out="run", plots=False)
    Path("new.csv").write_text("id,x\n007,1.50\n")
    calls, read_file = [], reader.read_file
    monkeypatch.setattr(reader, "read_file", lambda *args: calls.append(args) or read_file(*args))
    folder = predict(Request({"run": "run", "data.path": "new.csv"}))
    assert len(calls) == 1 and (folder / "predictions.csv").read_text().splitlines()[1].startswith(
        "007,1.50,3.0"
    )


@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize(
    ("columns", "separator"), [(["x"], ","), (["x", "name"], ","), (["x", "name"], "\t")]
)
def test_predictions_line_up_with_a_file_that_has_empty_rows(columns, separator, repeats):
    regjax.fit([1, 2, 3], [2, 4, 6], out="run", plots=False)
    x = pd.Series([None, 1.5, None, None, 2.5, 3.5, 4.5] * repeats)
    points = pd.DataFrame({"x": x, "name": x.map(lambda _: "a", na_action="ignore")})
    points[columns].to_csv("new.csv", sep=separator, index=False)
    folder = predict(Request({"run": "run", "data.path": "new.csv"}))
    found = pd.read_csv(folder / "predictions.csv").prediction
    assert list(found) == pytest.approx(list(2 * x), nan_ok=True)


PREAMBLE = [
    "Export from the bench",
    "",
    "Operator{0}me",
    "Gain{0}3{0}V",
    "# made on 2024-03-01, at 10:00",
    "Rows: 12",
    'Tube{0}"5 inch',
    "Range{0}0{1}5{0}9{1}5",
    "-----",
    "12",
    "Sample 3 of 7, run 2",
    "{0}{0}",
]
FOOTER = [
    "",
    "Source: a survey, 2020",
    ">>> End <<<",
    "Total{0}12{0}34",
    "Mean{0}1{1}5{0}2{1}5",
    "(12 rows)",
    "# 1 2 3",
    "Divide by 100",
    "Checksum{0}991",
]
INTERRUPTIONS = ["", "# paused", "{2}"]


def wrapped(rng):
    """A random table, and a file that holds it among other lines."""
    separator, rows = rng.choice([",", ";", "\t", "|", " "]), rng.choice([4, 9, 150])
    mark = rng.choice([".", "."] if separator == "," else [".", ","])
    table = {
        name: (rng.normal(size=rows) * 10.0 ** rng.integers(4)).round(rng.choice([0, 1, 2, 5]))
        for name in "xyz"
    }
    cells = {
        name: [f"{value:.12g}".replace(".", mark) for value in values]
        for name, values in table.items()
    }
    cells["site"] = rng.choice(["Ayr", "C#", "Bude"], rows)
    names = list(
        rng.permutation(["x", "y", *rng.choice(["z", "site"], rng.integers(3), replace=False)])
    )
    header = separator.join(names)
    lines = [separator.join(row) for row in zip(*(cells[name] for name in names))]

    def some(choices, count):
        return [line.format(separator, mark, header) for line in rng.choice(choices, count)]

    for line in some(INTERRUPTIONS, rng.choice([0, 0, 2])):
        lines.insert(rng.integers(1, len(lines)), line)
    lines = [
        *some(PREAMBLE, rng.choice([0, 1, 5, 250])),
        header,
        *lines,
        *some(FOOTER, rng.integers(4)),
    ]
    ending = str(rng.choice(["\n", "\r\n", "\r"]))
    return table, names, ending.join(lines) + ending * int(rng.integers(3))


@pytest.mark.parametrize("samples", [text.SAMPLES, (400,)], ids=["scanned", "sampled"])
def test_a_wrapped_table_gives_the_clean_one_or_a_message(samples, monkeypatch):
    monkeypatch.setattr(text, "SAMPLES", samples)
    refused = 0
    for seed in range(300):
        table, names, content = wrapped(np.random.default_rng(seed))
        columns = {name: name if seed % 2 else names.index(name) for name in "xy"}
        try:
            data = read(content, **columns)
        except regjax.InputError as error:
            assert "data." in str(error), seed
            refused += 1
        else:
            assert (data.x[:, 0].tolist(), data.y.tolist()) == (
                table["x"].tolist(),
                table["y"].tolist(),
            ), seed
    assert refused <= 15


def with_a_gap(marker, rows=4):
    lines = [f"c{index},{index}.5,{2 * index}.1" for index in range(rows)]
    lines.insert(1, f"BE,{marker},{marker}")
    return "\n".join(["geo,x,y", *lines, ""])


@pytest.mark.parametrize("rows", [4, 1500])
@pytest.mark.parametrize("marker", ["NA", "-", "", ":", "~"])
@pytest.mark.parametrize("options", [{"x": "x", "y": "y"}, {"x": 1, "y": 2}, {}, {"header": 1}])
def test_a_row_of_missing_values_is_a_row(rows, marker, options):
    missing = {"missing": ["~"]} if marker == "~" else {}
    data = read(with_a_gap(marker, rows), **options, **missing)
    assert (len(data.y), data.counts["missing"], data.names, data.notes) == (rows, 1, ["x"], [])


def test_an_unknown_marker_does_not_split_the_table():
    with pytest.raises(regjax.InputError, match=r"line 3.*data\.missing"):
        read(with_a_gap("~"), x="x", y="y")


def test_a_first_row_of_missing_values_is_no_header():
    data = read("g,y\nb,NA\na,1.1\nb,2.2\na,1.3\nb,2.5\n", x=0, y=1)
    assert (data.names, data.target.name, data.counts["missing"]) == (["g[b]"], "y", 1)


def test_a_padded_title_still_starts_another_table():
    table = "well,x,y\nA,1,2\nB,2,4\nC,3,7\n"
    data = read(f"Plate 1,,\n{table}Plate 2,,\n{table}")
    assert data.counts["read"] == 3 and "data.lines=7:10" in data.notes[1]


def test_last_rows_with_a_level_in_place_of_a_number():
    doses = "dose,y\n1,2.1\n2,4.2\n3,6.1\n1,2.3\n2,4.0\ncontrol,0.2\n"
    labels = {"x": "dose", "y": "y", "categorical": "dose"}
    assert len(read(doses + "control,0.3\n", **labels).y) == 7
    assert len(read(doses + "Total,18.9\n", **labels).y) == 6
    with pytest.raises(regjax.InputError, match="line 7, column 'dose': 'control'"):
        read(doses + "control,0.3\n")


def test_a_quoted_cell_that_closes_properly_gives_no_row():
    data = read('x,y,note\n1,2,"retest:\n7,8,9 were bad"\n2,4,ok\n3,6,ok\n4,8.1,ok\n')
    assert data.y.tolist() == [2, 4, 6, 8.1] and "quoted cell in line 2" in data.notes[0]


@pytest.mark.parametrize("long_row", ["New York 1 2", "Maine 1 2 after a long wait"])
@pytest.mark.parametrize("line", [2, 5])
def test_a_long_row_at_an_edge_is_an_error(long_row, line):
    lines = ["name x y", "Ohio 2 4.1", "Utah 3 6", "Iowa 4 8"]
    lines.insert(line - 1, long_row)
    with pytest.raises(regjax.InputError, match=f"line {line} has more fields"):
        read("\n".join(lines), x="x", y="y")


def test_a_long_first_row_is_an_error_without_a_header_too():
    with pytest.raises(regjax.InputError, match=r"line 1 has more fields.*data\.lines=1:4"):
        read("1 2.1 first run of the day\n2 4.1\n3 6\n4 8\n")


def test_a_plotting_programs_directives_are_left_out():
    rows = "0.000 10.13 1.0 2.0\n1.000 10.5 1.0 2.0\n2.000 11.2 1.0 2.0\n"
    data = read("@ legend on\n@ legend length 2\n" + rows, x=0, y=1)
    assert data.y.tolist() == [10.13, 10.5, 11.2] and "lines 1 to 2" in data.notes[1]


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1,2.1\n2,4.0\n3,6.2\n\x1a",
        "Data:  y  x\n  2.1  1\n  4.0  2\n  6.2  3\n",
        "   x    y\n0  1  2.1\n1  2  4.0\n2  3  6.2\n",
    ],
    ids=["DOS", "NIST", "pandas"],
)
def test_what_other_programs_write(content):
    data = read(content, x="x", y="y")
    assert (data.x[:, 0].tolist(), data.y.tolist()) == ([1, 2, 3], [2.1, 4.0, 6.2])


def test_the_message_about_a_flag_names_settings_that_work():
    content = "year t\n2020 1.5\n2021 2.5\n2022 3.1\n2023 4.2 Provisional\n"
    with pytest.raises(regjax.InputError, match=r"line 5.*data\.lines=1:5 leaves out"):
        read(content)
    assert read(content, x="year", y="t", lines="1:5").y.tolist() == [1.5, 2.5, 3.1, 4.2]
    data = read(content, header=0, lines="2:5")
    assert data.y.tolist() == [1.5, 2.5, 3.1, 4.2] and "end of line 5" in data.notes[-1]


def test_too_few_rows_says_what_was_left_out():
    with pytest.raises(regjax.InputError, match=r"Too few rows.*Left out line 1"):
        read("Title\nx,y\n1,NA\n2,NA\n", x="x", y="y")
    Path("a.csv").write_text("Title\nx,y\n1,2\n2,3\n3,5\n")
    with pytest.raises(regjax.InputError, match=r"Too few rows.*Left out line 1"):
        regjax.fit(path="a.csv", folds=5)
