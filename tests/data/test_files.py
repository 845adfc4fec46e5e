"""Files as people save them give a clean file's numbers, or a message that names the cause."""

import datetime as dt
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regjax
from tests.helpers.reading import read

CLEAN = "size,price\n1000,50000.5\n1500,-80.25\n2000,1200000\n"
X, Y = [1000, 1500, 2000], [50000.5, -80.25, 1200000]


SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "blanks": CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "blanks and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "title": "Homes, by size\n\n" + CLEAN,
    "padded title": "Homes,\nRows,3\n,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data alone": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "spaces and case": CLEAN.replace("size,price", " SIZE , Price ").replace(",", ", "),
    "units": CLEAN.replace("price\n", "price\n(sq ft),USD\n"),
    "total": CLEAN + "Total,1249920.25\n",
    "footnote": CLEAN + "\nSource: a survey\n",
    "accounts": 'size,price\n"1,000","$50,000.50"\n"1,500",($80.25)\n"2,000","$1,200,000"\n',
    "dollars": CLEAN.replace("1000,", '"$1,000",')
    .replace(".5\n", "5e-1\n")
    .replace("-80.25", "-8025e-2"),
    "German": "size;price\n1.000;50.000,5 €\n1.500;-80,25 €\n2.000;1.200.000 €\n",
    "French": "size;price\n1\u202f000;50\xa0000,5\n1 500;−80,25\n2 000;1 200 000\n",
    "percent": CLEAN.replace("0,", "000%,"),
    "a unit in each cell": CLEAN.replace("0,", "0 sq ft,"),
    "a second header line": CLEAN.replace("price\n", "price\nfloor area,asking\n"),
    "a long preamble": "".join(f"setting {i},{i}\n" for i in range(300)) + CLEAN,
    "statistics": CLEAN + "Mean,3\nStd dev,4\n",
    "a huge cell": CLEAN.replace("\n", ',"note"\n').replace('5,"note"', f'5,"{"x" * 2**20}"'),
    "a cell of several lines": CLEAN.replace("\n", ',"1 Main St,\nAyr, 7"\n'),
    "log": (
        "# run 3\n# size price\n1000 5.00005e4\n"
        "# paused\n  # still paused\n1500\t-80.25\n  2000 1.2D+06\n"
    ),
    "missing": CLEAN + "7,****\n?,4\n8,\n,\n#DIV/0!,n/a\n",
    "Windows": (
        "ville;size;price\nMünchen;1000;50000,5\nOrléans;1500;-80,25\nZürich;2000;1200000\n"
    ).encode("cp1252"),
}


@pytest.mark.parametrize("name", SAME)
def test_variations_give_the_same_numbers(name):
    data = read(SAME[name], x="size", y="price")
    assert (list(data.x[:, 0]), list(data.y)) == (X, Y)
    assert data.counts["missing"] == 4 * (name == "missing")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y\n"1,234",1\n"2,345",2\n', r"line 2, column 'x'.*1234 or 1.234.*data\.decimal"),
        ("x;y\n1.234;1\n2.345;2\n", r"data\.decimal"),
        ("x;y\n" + "5;1\n" * 300 + "1.234;2\n", r"line 302.*data\.decimal"),
        ("x;y\n1,5;1\n2.5;2\n3,5;2\n", "line 3.*decimal mark"),
        ("Title\n\nx,y\n1,2\n\n2,abc\n3,4\n", "line 6, column 'y': 'abc' is not a number"),
        ("x,y\n1,2\n3,4\nabc,def\n5,7\n", "line 4, column 'x': 'abc'.*data.lines"),
        ("x,y\n1O,2\n3,4\n5,7\n", "line 2, column 'x': '1O'"),
        ("x,y\n1,2\n3,4\n5,7x\n", "line 4, column 'y': '7x'"),
        ("x,y\n1 kg,2\n300 g,4\n5 kg,7\n", "line 3.*'300 g' is not in the same unit"),
        ("x,y\n1,5%\n2,0.5\n3,7%\n", "same unit"),
        ("x,y\n1,2\n2,inf\n", "line 3.*infinite"),
        ("x,y\n1,2\n2,3,5\n4,5\n", "line 3 has more fields"),
        ("x,y\n" + "1,2\n" * 300 + "2,3,5\n", "line 302 has more fields"),
        ("x,y\n1,5,2,5\n2,5,3,5\n", "line 2 has more fields"),
        ("x y z\n1 2 3\n4 6\n7 8 9\n", "line 3 has too few fields"),
        ('x,y\n1,2\n"3,4\n5,6\n', "line 3.*is not a number"),
        ("x,y\n01/02/2024,1\n03/04/2024,2\n", r"data\.dayfirst"),
        ("x,y\n2024-01-01,1\n2024-02-31,2\n", "line 3.*not a date"),
        ("land,2018,2019\nA,1,2\nB,3,5\n", r"data\.header=1"),
        ("x,x,y\n1,2,3\n", "positions 0, 1"),
        ("xx,y\n1,2\n", "Did you mean 'xx'"),
        ("x,y\n", "no data rows"),
        ("", "empty"),
        (bytes(range(256)) * 4, "not text"),
        ("x,y\n" + "".join(f"id{i},1\n" for i in range(101)), "from 2 to 100"),
    ],
)
def test_ambiguous_and_broken_files_name_the_cause(content, message):
    with pytest.raises(regjax.InputError, match=message):
        read(content, x="x", y="y")


def test_settings_decide():
    ambiguous = 'x,y\n"1,234",1\n"2,345",-200\n'
    assert [read(ambiguous, decimal=mark).x[0, 0] for mark in ".,"] == [1234, 1.234]
    assert read(ambiguous, decimal=".", missing=[-200]).counts["missing"] == 1
    assert read("Größe,y\n1,2\n".encode("cp850"), encoding="cp850").names == ["Größe"]
    assert read("land,2018,2019\nA,1,2\nB,3,5\n", header=1, x=2018, y=2019).y.tolist() == [2, 5]
    assert [
        read("x,y\n01/02/2024,1\n01/03/2024,2\n01/05/2024,2\n", x=0, y=1, dayfirst=d).x[2, 0]
        for d in (True, False)
    ] == [90, 3]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("T (°C)", "cp1252"),
        ("durée (s)", "cp1252"),
        ("año €", "cp1252"),
        ("año €", "utf-8"),
        ("año €", "utf-16"),
        ("👩 ✅", "utf-8"),
    ],
)
def test_encodings(name, encoding):
    assert read(f"{name},y\n1,2\n3,4\n".encode(encoding)).names == [name]


@pytest.mark.parametrize("cell", ["£{}.50", "{} €", "{}°", "{} µm", "{}\xa0€", "{}°C", "{} m²"])
@pytest.mark.parametrize("name", ["x", "Größe", "µ", "kg/m³ ±1", "Þórður", "l’eau"])
def test_every_western_file_is_read_as_western(name, cell):
    content = f"{name},y\n" + "".join(f"{cell.format(row)},{row}\n" for row in range(12))
    data, unicode = (read(content.encode(each), x=0, y=1) for each in ("cp1252", "utf-8"))
    assert data.inputs == unicode.inputs
    assert data.x.tolist() == unicode.x.tolist()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_first_accent_far_down_the_file(encoding):
    content = "town,y\n" + "Ayr,1\nBude,2\n" * 100_000 + "Malmö,3\n"
    assert read(content.encode(encoding), x="town", y="y").names == ["town[Bude]", "town[Malmö]"]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("価格（円）", "cp932"), ("价格（元）", "gb18030"), ("площадь", "cp1251")],
)
def test_other_scripts_are_told_to_name_their_encoding(name, encoding):
    content = f"{name},y\n1,2\n3,4\n".encode(encoding)
    with pytest.raises(regjax.InputError, match=rf"data\.encoding.*{encoding}"):
        read(content, x=name, y="y")
    assert read(content, x=name, y="y", encoding=encoding).names == [name]


def test_a_guessed_encoding_is_named_and_can_be_overruled():
    content = "Größe,y\n1,2\n3,4\n".encode("cp1252")
    assert "Guessed that a.csv is in" in read(content).notes[0]
    assert (given := read(content, encoding="cp1252")).names == ["Größe"] and not given.notes


def test_a_file_without_a_header_keeps_its_first_row():
    data = read("0 1\n1 3\n2 5.5\n", "log.dat")
    assert data.y.tolist() == [1, 3, 5.5] and "no header" in data.notes[0]


def test_workbook_and_parquet():
    book = openpyxl.Workbook()
    book.active.append(["A cover sheet"])
    sheet = book.create_sheet("Homes")
    for row in [
        ["My homes"],
        [],
        ["size", "price", "sold"],
        *zip(X, [50000.5, "-80.25", 1200000], [dt.date(2024, 1, d) for d in (1, 3, 9)]),
    ]:
        sheet.append([None, *row])
    book.save("a.xlsx")
    assert read(None, "a.xlsx").y.tolist() == Y
    assert read(None, "a.xlsx", sheet="homes", x="sold", y=1).x[:, 0].tolist() == [0, 2, 8]
    with pytest.raises(regjax.InputError, match="Did you mean 'Homes'"):
        read(None, "a.xlsx", sheet="Home")
    with pytest.raises(regjax.InputError, match="as a workbook"):
        read("not a workbook", "b.xlsx")
    pd.DataFrame({"size": X, "price": Y}).to_parquet("a.parquet")
    assert read(None, "a.parquet").y.tolist() == Y


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        '"%B %d, %Y"',
        "%Y/%m/%d 00:00",
        "%Y-%m-%dT01:00:00+01:00",
    ],
)
def test_dates(form):
    days = [dt.date(2024, 1, 5) + dt.timedelta(count) for count in (0, 10, 28, 60)]
    Path("a.csv").write_text(
        "day,y\n"
        + "".join(f"{day.strftime(form)},{2 * (day - days[0]).days + 1}\n" for day in days)
    )
    fit = regjax.fit("day", "y", path="a.csv", at=["2024-01-10"])
    assert_allclose([*fit.coefficients, *fit.predictions.prediction], [1, 2, 11])
    assert "day is in days since 2024-01-05" in str(fit)


def test_times():
    data = read("t,y\n9:00 AM,1\n12:30 PM,2\n15:00:00,3\n", x="t", y="y")
    assert data.x[:, 0].tolist() == [9, 12.5, 15] and "hours since 00:00:00" in data.notes[0]


def test_text_becomes_indicators():
    frame = pd.DataFrame(
        {"size": [1, 2, 3, 4, 5, 6, 9], "town": ["NA", "b", "c", "NA", "b", "c", None]}
    )
    frame["price"] = frame["size"] ** 2 + frame.town.map({"NA": 0, "b": 10, "c": -5}).fillna(0)
    fit = regjax.fit(["size", "town"], "price", data=frame, model="poly", degree=2)
    assert fit.rows["missing"] == 1
    assert fit.params == pytest.approx(
        {"intercept": 0, "size": 0, "town[b]": 10, "town[c]": -5, "size^2": 1}, abs=1e-10
    )
    assert_allclose(fit.predict([[2, "C"], [3, "NA"]]), [-1, 9])
    with pytest.raises(regjax.InputError, match="'d' was not in the training data"):
        fit.predict({"town": "d", "size": 2})
    assert len(regjax.fit("town", "price", data=frame, model="origin").terms) == 3
    assert regjax.fit([4, 6, 4, 8], [1, 2, 3, 4], categorical="x").terms == [
        "intercept",
        "x[6]",
        "x[8]",
    ]


def test_logarithms():
    x = np.array([0, 1, 2, 4, 8.0])
    fit = regjax.fit(
        pd.Series(x, name="mass"), pd.Series(3 * x**0.75, name="rate"), log=["x", "rate"], at=[5]
    )
    assert_allclose(
        [*fit.coefficients, *fit.predictions.prediction], [np.log(3), 0.75, 3 * 5**0.75]
    )
    assert fit.rows["not_positive"] == 1 and "medians" in str(fit) and "log(rate) =" in str(fit)


def test_joins():
    Path("a.csv").write_text("id,v,note\n01001,1,p\n01002,2,q\n01003,4,r\n01004,100,s\n,5,t\n")
    Path("b.csv").write_text("code,v\n1003.0,9\n1001.0,3\n1002.0,5\n7,0\n,1\n")
    tables = {"path": ["a.csv", "b.csv"], "key": ["id", "code"]}
    fit = regjax.fit("a.v", "b.v", **tables)
    assert_allclose(fit.coefficients, [1, 2])
    assert [(t["rows"], t["matched"]) for t in fit.record["join"]["tables"]] == [(5, 3), (5, 3)]
    assert [
        fit.record["join"]["columns"][0][when]["mean"] for when in ("before", "after")
    ] == pytest.approx([22.4, 7 / 3])
    with pytest.raises(regjax.InputError, match=r"Choose from 'a\.v', 'b\.v'"):
        regjax.fit("v", "id", **tables)
    for repeated in ("01001,3\n01001,5", "1001,3\n1001.0,5"):  # both could be a's 01001
        Path("b.csv").write_text(f"code,v\n{repeated}\n")
        with pytest.raises(regjax.InputError, match=r"line 3.*duplicate key"):
            regjax.fit("a.v", "b.v", **tables)
    Path("b.csv").write_text("code,v\n1001,70\n01001,3\n1002,5\n")
    assert read(None, x="a.v", y="b.v", **tables).y.tolist() == [3, 5]


def test_fences_come_from_the_training_rows(cubic):
    x, y = cubic[0], cubic[0] + np.where(np.arange(60) % 10, 0, 500)
    fit = regjax.fit(x, y, outliers="iqr", test_size=0.3)
    pool = regjax.fit(x, y, test_size=0.3).diagnostics().row
    assert (
        fit.record["outlier_rows"] == [row for row in pool if row % 10 == 1]
        and 0 < fit.rows["outliers"] < 6
    )
    assert fit.rows["test"] == 18 and "dropped as outliers" in str(fit)
    assert_allclose(fit.coefficients, [0, 1], atol=1e-10)


def test_misaligned_series_are_refused():
    with pytest.raises(regjax.InputError, match="different indexes"):
        regjax.fit(pd.Series([1, 2, 4]), pd.Series([1, 2, 3], index=[2, 1, 0]))


@pytest.mark.parametrize("ddof", [0, 1])
def test_summary_equals_pandas(plane, ddof):
    frame = pd.DataFrame(plane[0].round(1), columns=list("abc")).assign(name="text", flat=0.1)
    frame.loc[::7, "b"] = np.nan
    summary, numbers = regjax.summarize(frame, percentiles=[10], ddof=ddof), frame[list("abc")]
    table = summary.table.loc[list("abc")]
    expected = {
        "count": numbers.count(),
        "mean": numbers.mean(),
        "variance": numbers.var(ddof=ddof),
        "mode": numbers.mode().iloc[0],
        "q3": numbers.quantile(0.75),
        "p10": numbers.quantile(0.1),
    }
    assert_allclose(table[list(expected)], pd.DataFrame(expected))
    assert_allclose(summary.correlations.iloc[:3, :3], numbers.corr())
    assert_allclose(summary.rows["z(b)"], (frame.b - frame.b.mean()) / frame.b.std(ddof=ddof))
    assert summary.table.variance.flat == 0 and summary.correlations.flat.isna().all()
