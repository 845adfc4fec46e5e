"""The rows that the user gave are the rows that are fitted: no guess changes a number."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.config.settings import source
from regjax.data.dataset import make_dataset
from regjax.data.files import text
from regjax.data.load import as_table
from regjax.running.request import Request
from regjax.studies.predict import predict
from tests.helpers.paths import INPUTS, SAVED
from tests.helpers.reading import read


@pytest.mark.parametrize(
    ("name", "options", "rows", "coefficients"),
    [
        ("not_detected.csv", {"x": "x", "y": "y"}, 12, [3.870303, 1.961364]),
        ("chromosomes.csv", {"x": "length", "y": "genes"}, 12, [3.870303, 1.961364]),
        ("scan_then_plate.txt", {"x": "Wavelength", "y": "A1"}, 4, [-0.7, 0.002]),
        ("compact_dates.csv", {}, 6, [4, 0.01]),
        ("pounds.csv", {}, 16, [99.1375, -1.966176]),
        ("degrees.csv", {"x": "Temp (°C)", "y": "Größe"}, 12, [1, 2]),
        ("row_labels.csv", {"x": "all", "y": "y"}, 12, [1.531010, 1.973616, -1.020110]),
        ("flagged.txt", {"x": "year", "y": "tmax", "lines": "2:11"}, 8, [-195, 0.1]),
        ("kinetic_then_results.txt", {"x": "Time", "y": "A1"}, 4, [1, 0.1 / 60]),
        ("side_table.xlsx", {"x": "in", "y": "out"}, 4, [0, 3.01]),
        ("side_table.xlsx", {"x": "U", "y": "I"}, 10, [1 / 15, 2 - 1 / 330]),
    ],
)
def test_ordinary_files_keep_every_row(name, options, rows, coefficients):
    fit = regjax.fit(path=INPUTS / name, **options)
    assert fit.rows["read"] == rows
    assert fit.rows["used"] == rows
    assert_allclose(fit.coefficients, coefficients, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "rows", "slope"), [("error_row.xlsx", 5, 1.99), ("colon_missing.csv", 4, 100)]
)
def test_markers_of_other_programs_are_missing_values(name, rows, slope):
    fit = regjax.fit(path=INPUTS / name)
    assert (fit.rows["read"], fit.rows["missing"]) == (rows, 1)
    assert fit.coefficients[1] == pytest.approx(slope)


def test_the_advice_on_a_flagged_file_is_what_reads_it():
    with pytest.raises(regjax.InputError, match=r"data\.lines=2:11 leaves out"):
        regjax.fit("year", "tmax", path=INPUTS / "flagged.txt")


def test_a_code_that_fills_many_rows_is_asked_about():
    columns = {"x": "market", "y": "fund", "path": INPUTS / "sentinel_block.csv"}
    with pytest.raises(regjax.InputError, match=r"data\.missing=\[-99\.99\]"):
        regjax.fit(**columns)
    fit = regjax.fit(**columns, missing=[-99.99])
    assert fit.rows["used"] == 12
    assert fit.coefficients[1] == pytest.approx(0.889362, abs=1e-6)


def test_prices_that_end_in_nines_are_no_codes():
    prices = [9.99, 14.99, 19.99, 19.99, 24.99, 39.99, 49.99, 99.99]
    assert len(read("x,y\n" + "".join(f"1,{price}\n" for price in prices)).y) == len(prices)


WORDS = [
    *("ND", "x", "y", "Y", "X", "<LOD", "n.d.", "# 3", "#7", "% off", "@ home", "Plate 2", "NA"),
    *(
        "a, b",
        'say "no"',
        "1;2",
        "a|b",
        "3 kg",
        "two\nlines",
        "12:30",
        "---",
        "SD",
        "N",
        "max",
        "é",
    ),
]


def random_table(rng):
    """Columns x and y among others, which have words at their start, middle or end."""
    rows = rng.choice([3, 6, 12, 200])
    table = {"x": rng.normal(size=rows).round(3), "y": rng.normal(size=rows).round(3)}
    for name in ("lead", "zinc", "note")[: rng.integers(1, 4)]:
        cells = rng.integers(0, 50, rows).astype(object)
        count = rng.integers(1, rows + 1)
        first = rng.choice([0, (rows - count) // 2, rows - count])
        cells[first : first + count] = rng.choice(rng.choice(WORDS, rng.integers(1, 4)), count)
        table[name] = cells
    for name in "xy":
        if rows > 6 and rng.random() < 0.3:
            table[name][rng.choice([0, 1, rows // 2, rows - 1], 2)] = np.nan
    return pd.DataFrame(table)[list(rng.permutation(list(table)))]


@pytest.mark.parametrize("samples", [text.SAMPLES, (400,)], ids=["scanned", "sampled"])
def test_a_well_formed_file_gives_the_rows_that_pandas_reads(samples, monkeypatch):
    monkeypatch.setattr(text, "SAMPLES", samples)
    columns = source({"data.x": "x", "data.y": "y"})
    for seed in range(400):
        rng = np.random.default_rng(seed)
        separator = rng.choice([",", ",", ";", "\t"])
        random_table(rng).to_csv("a.csv", sep=separator, index=seed % 3 == 0)
        from_file = read(None, x="x", y="y")
        from_frame = make_dataset(as_table(pd.read_csv("a.csv", sep=separator)), columns)
        assert from_file.counts == from_frame.counts, seed
        assert from_file.rows.tolist() == from_frame.rows.tolist(), seed
        assert from_file.x.tolist() == from_frame.x.tolist(), seed
        assert from_file.y.tolist() == from_frame.y.tolist(), seed


def test_a_file_and_its_frame_give_one_fit_and_a_prediction_for_each_row():
    regjax.fit([1, 2, 3], [2, 4, 6], out="run", plots=False)
    for seed in range(60):
        random_table(np.random.default_rng(seed)).to_csv("a.csv", index=False)
        frame = pd.read_csv("a.csv")
        from_file = regjax.fit("x", "y", path="a.csv")
        assert_allclose(from_file.coefficients, regjax.fit("x", "y", data=frame).coefficients, 0)
        folder = predict(Request({"run": "run", "data.path": "a.csv", "out": f"out{seed}"}))
        assert_allclose(pd.read_csv(folder / "predictions.csv").prediction, 2 * frame.x, atol=1e-12)


@pytest.mark.parametrize("name", ["not_detected.csv", "chromosomes.csv"])
@pytest.mark.parametrize("wrapping", ["A title\n\n{}", "{}\nSource: a survey\n", "Run,7\n{}"])
@pytest.mark.parametrize("ends", [1, -1])
def test_unused_words_remove_no_row_from_a_table_that_is_searched_for(name, wrapping, ends):
    header, *rows = (INPUTS / name).read_text().splitlines()
    content = wrapping.format("\n".join([header, *rows[::ends], ""]))
    x, y = ("x", "y") if name == "not_detected.csv" else ("length", "genes")
    assert len(read(content, x=x, y=y).y) == 12


@pytest.mark.parametrize("options", [{}, {"lines": "1:"}])
@pytest.mark.parametrize("title", ["", "A title\n"])
def test_a_cell_that_spells_a_columns_name_is_a_cell(title, options):
    content = title + "chr,x,y\n1,1,2\n2,2,4\nY,3,7\n4,4,8\n5,5,9\n"
    assert read(content, x="x", y="y", **options).y.tolist() == [2, 4, 7, 8, 9]


def test_only_a_label_marks_a_summary():
    doubling = "x,y\n" + "".join(f"{value},{3 * value}\n" for value in (1, 1, 2, 4, 8, 16, 32))
    assert len(read(doubling).y) == 7
    assert "line 8 is the sum of the rows" in read(doubling).notes[0]
    assert len(read("x,y,grade\n1,2,poor\n2,4,good\n3,5,average\n", x="x", y="y").y) == 3
    assert len(read("id,x,y\n1,1,2\n2,2,4\n3,3,5\nMedian,2,4\n", x="x", y="y").y) == 3


def test_predict_keeps_the_empty_rows_that_end_a_file():
    regjax.fit([1, 2, 3], [2, 4, 6], out="run", plots=False)
    Path("new.csv").write_text("x,name\n1,a\n2,b\n,\n")
    folder = predict(Request({"run": "run", "data.path": "new.csv"}))
    assert_allclose(pd.read_csv(folder / "predictions.csv").prediction, [2, 4, np.nan])


def test_a_sweep_reads_each_y_from_its_own_table():
    Path("a.csv").write_text("t,a\n1,2\n2,4\n3,6\n\nt,b\n1,5\n2,10\n3,15\n4,20\n")
    swept = regjax.sweep(path="a.csv", x="t", **{"data.y": ["a", "b"]})
    assert [row[1] for row in swept.table.coefficients] == pytest.approx([2, 5])


def test_python_is_warned_of_rows_that_were_left_out():
    Path("total.csv").write_text("x,y\n1,2\n2,4\n3,7\nTotal,13\n")
    Path("gap.csv").write_text("x,y\n1,2\n2,4\n3,7\n4,NA\n")
    with pytest.warns(regjax.RowsLeftOut, match="line 5 of total.csv") as caught:
        regjax.fit(path="total.csv")
    assert caught[0].filename == __file__
    with pytest.warns(regjax.RowsLeftOut, match="1 of 4 rows for a missing value"):
        regjax.fit(path="gap.csv")
    with warnings.catch_warnings(action="error"):
        regjax.fit(path="total.csv", lines="1:4")
        regjax.fit("x", "y", path=INPUTS / "not_detected.csv")


def test_row_labels_are_no_x_by_any_route():
    frame = pd.read_csv(INPUTS / "row_labels.csv")
    assert regjax.fit(frame, "y").terms == ["intercept", "a", "b"]
    assert read(",y\n1.5,2\n2.5,4\n4,7\n").x[:, 0].tolist() == [1.5, 2.5, 4]
    with pytest.raises(regjax.InputError, match=r"counts the rows.*data\.x"):
        regjax.fit_groups(y="all", path=INPUTS / "row_labels.csv")
    groups = regjax.fit_groups("a", "all", path=INPUTS / "row_labels.csv")
    assert len(groups.table) == 2


def test_an_arrow_table_is_a_table():
    table = pa.table({"x": [1, 2, None, 4], "site": list("abab"), "y": [3.0, 5.0, 0.0, 9.0]})
    fit = regjax.fit("x", "y", data=table)
    assert_allclose(fit.coefficients, [1, 2])
    assert_allclose(fit.predict(table.slice(0, 2)), [3, 5])


def two_lines(first, second):
    labels = [first] * 3 + [second] * 3
    return pd.DataFrame({"g": labels, "x": [1, 2, 3] * 2, "y": [1, 2, 3, 12, 14, 16]})


@pytest.mark.parametrize("from_file", [True, False])
@pytest.mark.parametrize("labels", [("0101", "101"), ("1", "1.0"), ("het", "null"), ("m2", "m²")])
def test_different_spellings_are_different_labels(labels, from_file):
    frame = two_lines(*labels)
    frame.to_csv("a.csv", index=False)
    data = {"path": "a.csv"} if from_file else {"data": frame}
    groups = regjax.fit_groups("x", "y", by="g", **data)
    assert [groups[label].coefficients[1] for label in labels] == pytest.approx([1, 2])
    fit = regjax.fit("g", "y", categorical="g", **data)
    assert fit.params == pytest.approx({"intercept": 2, f"g[{labels[1]}]": 12})
    assert_allclose(fit.predict(list(labels)), [2, 14])


def test_null_is_a_level_in_a_large_file_too():
    data = read("g,y\n" + "het,1\nwt,2\n" * 2000 + "null,3\n" + "wt,2\n" * 2000, x="g", y="y")
    assert data.names == ["g[null]", "g[wt]"]


def test_a_label_matches_loosely_only_where_that_leaves_no_doubt():
    fit = regjax.fit("g", "y", data=two_lines("0101", "7"), categorical="g")
    assert_allclose(fit.predict(["101", "7.0", "null"]), [2, 14, np.nan])
    twins = regjax.fit("g", "y", data=two_lines("0101", "101"), categorical="g")
    with pytest.raises(regjax.InputError, match="was not in the training data"):
        twins.predict(["101.0"])


@pytest.mark.parametrize(
    ("written", "days"),
    [
        ([20211231, 20220101, 20220301], [0, 1, 60]),
        ([202111, 202112, 202201, 202202], [0, 30, 61, 92]),
        ([202106, 202109, 202112, 202203], [0, 92, 183, 273]),
        ([202112310000, 202201011200, 202201030000], [0, 1.5, 3]),
    ],
)
def test_compact_dates_are_dates_by_every_route(written, days):
    y = 1 + 2 * np.array(days)
    pd.DataFrame({"x": written, "y": y}).to_csv("a.csv", index=False)
    for fit in (regjax.fit(path="a.csv"), regjax.fit(written, y)):
        assert_allclose(fit.coefficients, [1, 2])
        assert_allclose(fit.predict(written), y)
        assert "Read x as dates" in str(fit)
    assert read(None, numeric="x").x[:, 0].tolist() == written


@pytest.mark.parametrize("numbers", [[20211231, 20211232], [200001, 200005, 200110, 201203]])
def test_numbers_that_are_not_all_dates_stay_numbers(numbers):
    assert read("x,y\n" + "".join(f"{each},1\n" for each in numbers)).x[:, 0].tolist() == numbers


@pytest.mark.parametrize("form", ["durations", "dates", "text"])
def test_times_keep_their_nanoseconds(form):
    nanoseconds = np.array([100, 600, 1300, 2900])
    x = nanoseconds.astype("timedelta64[ns]")
    if form != "durations":
        x = np.datetime64("2024-03-01T10:00", "ns") + x
    fit = regjax.fit(x.astype(str).tolist() if form == "text" else x, 1 + 2.0 * nanoseconds)
    assert_allclose(fit.coefficients, [1, 2e9])


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["2024-01-01T10:00+02:00", "2024-01-01T11:00Z"], [0, 3]),
        (["2024-01-01 10:00 EST", "2024-01-01 13:00 EDT"], [0, 2]),
        (["1/13/2024 10:00 AM PST", "1/13/2024 4:00 PM -0500"], [0, 3]),
        (["6/13/2022 11:00a", "6/13/2022 1:00p"], [0, 2]),
        (["10:00 EST", "13:00 EST"], [15, 18]),
        (["1600-01-01", "1600-01-01 05:00"], [0, 5]),
        (["13/01/1600 01:00", "13/01/1600 05:00"], [0, 4]),
    ],
)
def test_zones_and_old_dates(cells, hours):
    data = read(f"x,y\n{cells[0]},1\n{cells[1]},2\n", x="x", y="y")
    assert data.x[:, 0].tolist() == hours


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2024-01-01T10:00+02:00", "2024-01-01T11:00"], "line 3.*has no time zone"),
        (["10:00 GMT+2", "11:00"], "line 3.*has no time zone"),
        (["2024-01-01 10:00 IST", "2024-01-01 11:00 IST"], "zone 'IST'"),
    ],
)
def test_a_zone_that_is_in_doubt_is_an_error(cells, message):
    with pytest.raises(regjax.InputError, match=message):
        read(f"x,y\n{cells[0]},1\n{cells[1]},2\n", x="x", y="y")


def test_a_spreadsheets_serial_dates_are_numbers_and_said_to_be():
    data = read("date,y\n45306,1\n45342,2\n")
    assert data.x[:, 0].tolist() == [45306, 45342]
    assert "since 1899-12-30" in data.notes[0]


def test_between_blanks_a_comment_is_never_a_row():
    assert len(read("site x y\nAyr 1 2\nBude 2 4\n# 7 9\nCork 3 5\n", x="x", y="y").y) == 3


BODY = "1,2.1\n2,3.9\n3,6.2\n"
LABELLED = "id,x,y\na,1,2.1\nb,2,3.9\nc,3,6.2\n"
BY_NAME, BY_POSITION = {"x": "x", "y": "y"}, {"x": 0, "y": 1}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (LABELLED + "Total,6,12.2\nSource: a survey,,\n", BY_NAME),
        (LABELLED + "Mean,2,4.1\nSD,1,2\n%RSD,50,49\n", BY_NAME),
        (LABELLED + "Total (all),6,12.2\n", BY_NAME),
        (LABELLED + "\nFit results\nslope,2.05,0.1\nintercept,-0.03,0.2\n", BY_NAME),
        ("id,x,y,z\na,1,2.1,7\nb,2,3.9\nc,3,6.2,8\n", BY_NAME),
        ("x,y,,,\n1,2.1,,,\n2,3.9,,,\n3,6.2,,Total,12.2\n", BY_NAME),
        (f"x,y\n{BODY}\nPeaks\n1.5,200\n2.5,400\n", BY_NAME),
        (f"x,y\n{BODY},\nSlope,2.05\nIntercept,-0.03\n", BY_NAME),
        (f"x,y\n(1),(2)\n{BODY}", BY_NAME),
        (f"x,y\nvolt,volt\n{BODY}", {}),
        ("x\ty\n1\t1\t2.1\n2\t2\t3.9\n3\t3\t6.2\n", BY_NAME),
        ("Probe A, Lauf B, trocken\n1,0;2,1\n2,0;3,9\n3,0;6,2\n", {}),
        ("x,y,Start,Increment,\nSequence,Volt,-6e-3,1e-5\n" + BODY.replace("\n", ",\n"), BY_NAME),
        (f"x-axis,1\nsecond,Volt\n{BODY}", {"x": "x-axis", "y": 1}),
        (f"Sample,foo\nPoints,3\n\n{BODY}", BY_POSITION),
        (f"Sample,foo\nPoints,3\nXYDATA\n{BODY}", BY_POSITION),
        (f"Title,GDP\nRelease date,12-02-2021\nImportant notes,\n{BODY}", BY_POSITION),
        ("! VNA\n! Date 2021\n# Hz S RI R 50\n1 2.1 5\n2 3.9 6\n3 6.2 7\n", BY_POSITION),
        ("1,2.1,ND,ND,ND\n2,3.9,1,1,1\n3,6.2,1,1,1\n", BY_POSITION),
        (",y,note\n1,2.1,a\n2,3.9,b\n3,6.2,c\n", {"y": "y"}),
        ("n,x,y\nMüller,1,2.1\nb,2,3.9\nc,3,6.2\n".encode("cp850"), BY_NAME),
    ],
)
def test_what_stands_around_a_table_is_not_fitted(content, columns):
    data = read(content, **columns)
    assert data.x[:, 0].tolist() == [1, 2, 3]
    assert data.y.tolist() == [2.1, 3.9, 6.2]


def test_subtotals_are_named_and_do_not_shield_the_total():
    data = read("g,x,y\na,1,2\nSubtotal,1,2\nb,3,5\nSubtotal,3,5\nTotal,4,7\n", **BY_NAME)
    assert data.y.tolist() == [2, 2, 5, 5]
    assert "Kept lines 3, 5" in data.notes[1]


def test_a_first_line_that_may_be_names_or_data_is_asked_about():
    with pytest.raises(regjax.InputError, match=r"data\.header=0 for data"):
        read("blank,0,0.02\n1,5,0.11\n2,10,0.21\n", x=1, y=2)
    assert len(read("blank,0,0.02\n1,5,0.11\n2,10,0.21\n", x=1, y=2, header=0).y) == 3


def test_a_result_of_format_2_reads_new_rows_as_it_did():
    """It was fitted to the labels 0101, AA and Aa, and to times with nanoseconds."""
    fit = regjax.load(SAVED / "format2/labels")
    times = np.datetime64("2024-03-01", "ns") + np.array([1900, 1000, 2500, 0], "timedelta64[ns]")
    predicted = fit.predict({"g": ["0101", "101.0", "aa", "null"], "t": times})
    assert_allclose(predicted, [2, 2, 13, np.nan])
