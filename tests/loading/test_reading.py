"""Files as people save them give the same rows, or an error that says where and why."""

import gzip
import json
import re
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chronograph as cg
from chronograph.gateway.files.opening import open_source
from chronograph.gateway.files.options import Options
from chronograph.gateway.files.rows import Rows, Shape
from chronograph.gateway.files.source import WRITTEN
from chronograph.model.times import to_datetime

FIRST, SECOND = datetime(2024, 1, 5, 9, 30, tzinfo=UTC), datetime(2024, 1, 15, 17, 5, tzinfo=UTC)
EXPECTED = [("007", "bo", FIRST, {"size": 1250.5}), ("bo", "Zoë", SECOND, {"size": 80})]
CLEAN = "from,to,sent,size\n007,bo,2024-01-05 09:30:00,1250.5\nbo,Zoë,2024-01-15 17:05:00,80\n"
NAMED = {"source": "from", "target": "to", "time": "sent"}
PLACED = {"source": 1, "target": 2}


@pytest.fixture
def read(tmp_path):
    def read(data, /, **options):
        if isinstance(data, str | bytes):
            (tmp_path / "input").write_bytes(data.encode() if isinstance(data, str) else data)
            data = tmp_path / "input"
        options = Options(**options)
        forms = {"time": to_datetime, "body": lambda body: body and json.loads(body)}
        return [
            tuple(forms.get(name, str)(value) for name, value in row.items() if not name.startswith(WRITTEN))
            for table in Rows(open_source(data, options), options, Shape()).tables(lambda share: None)
            for row in table.to_pylist()
        ]

    return read


def dated(first, second):
    return CLEAN.replace("2024-01-05 09:30:00", first).replace("2024-01-15 17:05:00", second)


SAVED = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "excel": "\ufeffsep=;\r\n" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "bare CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes, no last line end": CLEAN.replace(",", "|").rstrip(),
    "spaces after commas": CLEAN.replace(",", ", ").replace(" 1250.5", '"1,250.5"'),
    "letter case": CLEAN.replace("from,to,sent", "From, TO ,Sent"),
    "title": "Mail report,,,\nExported by the post room\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "comments": "# Mail\n% 2 rows\n" + CLEAN.replace("\nbo", "\n# more, to, come, here\n# soon\nbo"),
    "header in a comment": "# " + CLEAN,
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "aligned": dated("1704447000", "1705338300").replace(",", "   ").replace("\n", " \n"),
    "milliseconds": dated("1704447000000", "1705338300000"),
    "zones, mixed": dated("2024-01-05T10:30:00+01:00", "2024-01-15 17:05"),
    "day first": dated("05.01.2024 09:30", "15.01.2024 17:05"),
    "month first": dated("1/5/24 9:30 AM", "1/15/24 5:05 PM"),
    "month names": dated("5 Jan 2024 09:30", '"Mon, 15 January 2024 12:05:00 -0500"'),
    "JSON lines": '{"from":"007","to":"bo","sent":1704447000,"size":1250.5}\n\n'
    '{"to":"Zo\\u00eb","from":"bo","sent":1705338300,"size": 80}\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_rows(read, form):
    assert read(SAVED[form], **NAMED) == EXPECTED


@pytest.mark.parametrize("form", ["clean", "excel", "title", "tabs", "aligned", "empty rows"])
def test_the_same_rows_by_position(read, form):
    assert read(SAVED[form], **PLACED, time="3") == EXPECTED


def test_typed_input(read, tmp_path):
    table = pa.table({"from": ["007", "bo"], "to": ["bo", "Zoë"], "sent": [FIRST, SECOND], "size": [1250.5, 80]})
    pq.write_table(table, tmp_path / "t.parquet")
    frame = table.to_pandas().astype({"from": "category"})
    packed = gzip.compress((tmp_path / "t.parquet").read_bytes())
    for data in (table, table.to_reader(1), frame, frame.set_index("to"), tmp_path / "t.parquet", packed):
        assert read(data, **NAMED) == EXPECTED
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [2**60, 3], "x": [float("nan"), 1.0], "y": [[1], None]}, index=[5, 3])
    assert read(frame, **PLACED) == [("1", str(2**60), {"y": [1]}), ("2", "3", {"x": 1.0})]


def test_polars(read):
    polars = pytest.importorskip("polars")
    columns = {"from": ["007", "bo"], "to": ["bo", "Zoë"], "sent": [FIRST, SECOND], "size": [1250.5, 80.0]}
    assert read(polars.DataFrame(columns, schema_overrides={"to": polars.Categorical}), **NAMED) == EXPECTED


def test_keys_stay_as_written(read):
    keys = ["1", "01", "1.0", "1e3", "NA", "null", " a", "%C3", "#tag", "9" * 30]
    assert read("".join(f"{key},{key}\n" for key in keys), **PLACED) == [(key, key) for key in keys]
    assert read('{"a": 1.50, "b": 99999999999999999999999}', **PLACED) == [("1.50", "9" * 23)]


def test_a_column_has_one_type(read):
    rows = read(
        "a,b,zip,title,n,ok\nx,y,02134,1984,1,TRUE\nx,y,90210,Emma,N/A,false\nx,y,,,,\n", source="a", target="b"
    )
    assert [row[2] for row in rows] == [
        {"zip": "02134", "title": "1984", "n": 1, "ok": True},
        {"zip": "90210", "title": "Emma", "ok": False},
        "",
    ]


@pytest.mark.parametrize("text", ["", "\n", "# nothing\n", "from,to,sent", "from,to,sent\n\n"])
def test_no_rows(read, text):
    assert read(text, **NAMED) == []


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("source,target\nx,y\n", "x"),
        ("boss,clerk,pay\nx,y,1\n", "x"),
        ("user1,user2,weight\nuser2,user3,1\n", "user2"),
        ("x,y\ny,z\n", "x"),
        ("u17,u4\nu9,u23\n", "u17"),
        ("a@x.org,b@x.org\nc@x.org,d@x.org\n", "a@x.org"),
    ],
)
def test_a_first_row_that_shows_what_it_is(read, text, first):
    assert read(text, **PLACED)[0][0] == first


@pytest.mark.parametrize(
    "text",
    [
        "boss,clerk\nx,y\n",
        "user1,user2\nuser2,user3\n",
        "user1,user2,5\nuser2,user3,1\n",
        "a,b,NA\nx,y,1\n",
        "c1,c2\n3,4\n",
    ],
)
def test_a_first_row_in_doubt_is_neither_dropped_nor_loaded(read, text):
    names = ["p", "q", "r"][: text.partition("\n")[0].count(",") + 1]
    for options in PLACED, {"source": "p", "target": "q", "names": names}:
        with pytest.raises(cg.InvalidValue, match=r"line 1: .* may be a header or data; pass --header"):
            read(text, **options)
        assert [len(read(text, **options, header=header)) for header in (True, False)] == [1, 2]


def test_a_header_that_repeats_the_given_names(read):
    assert read("p,q\nx,y\n", source="p", target="q", names=["p", "q"]) == [("x", "y")]


@pytest.mark.parametrize("stray", ["(3)", "#DIV/0!", "inf", "about 3"])
def test_a_stray_word_among_numbers(read, stray):
    text = "x,y,1\nx,y,2\n" + "x,y,\n" * 5 + f"x,y,{stray}\n"
    with pytest.raises(cg.InvalidValue, match=r"line 8: .* is no number like the others .* --text 'column3'"):
        read(text, **PLACED)
    assert read(text, **PLACED, text=[3])[0][2] == {"column3": "1"}


def test_a_stray_word_in_a_later_piece(read, monkeypatch):
    monkeypatch.setattr("chronograph.gateway.files.delimited.PIECE_BYTES", 0)
    monkeypatch.setattr("chronograph.gateway.files.delimited._BLOCK_BYTES", 60)
    with pytest.raises(cg.InvalidValue, match="line 21: 'none yet' is no number"):
        read("x,y,1\n" * 20 + "x,y,none yet\n", **PLACED)


def test_signs_exponents_and_codes(read):
    rows = read("x,y,+1,1e-120,+4822123456,02134\nx,y,-1,1,+4822123457,90210\nx,y,+1,1,,SW1\n", **PLACED)
    assert list(rows[0][2].values()) == [1, 1e-120, "+4822123456", "02134"]


def test_a_point_beside_decimal_commas(read):
    text = "x;y;1,5;1.250\nx;y;2;7\n"
    with pytest.raises(cg.InvalidValue, match=r"line 1: '1\.250' .* decimal point or a thousands separator"):
        read(text, **PLACED)
    assert read(text, **PLACED, decimal=",")[0][2] == {"column3": 1.5, "column4": 1250}


def test_separators_inside_values(read):
    assert read("1,2,x;y\n2,3,y;z\n", **PLACED)[0] == ("1", "2", {"column3": "x;y"})
    assert read("1\tx, y, z\n2\ty, z, x\n", **PLACED)[0] == ("1", "x, y, z")
    assert read("name\nAna Lima\nBo Berg\n", key=1) == [("Ana Lima", {}), ("Bo Berg", {})]
    assert read("ana 5\nbo 6\n", key=1)[0] == ("ana", {"column2": 5})


def test_time_zones(read):
    text = "x,y,2024-01-05 10:30\nx,y,2024-10-27 02:30\n"
    for extra in ("", "x,y,2024-01-05T09:30Z\n"):
        rows = read(text + extra, **PLACED, time=3, timezone="Europe/Warsaw")
        assert [row[2] for row in rows[:2]] == [FIRST, datetime(2024, 10, 27, 0, 30, tzinfo=UTC)]
    (row,) = read("x,y,2038-07-15 12:00\n", **PLACED, time=3, timezone="Europe/Warsaw")
    assert row[2] == datetime(2038, 7, 15, 10, tzinfo=UTC)
    (row,) = read("x,y,45296.4375\n", **PLACED, time=3, timezone="Europe/Warsaw", time_format="excel")
    assert row[2] == FIRST
    with pytest.raises(cg.InvalidValue, match="line 3: the clocks of Europe/Warsaw skipped 2024-03-31 02:30"):
        read(text + "x,y,2024-03-31 02:30\n", **PLACED, time=3, timezone="Europe/Warsaw")


@pytest.mark.parametrize(
    ("text", "words", "cure"),
    [
        (dated("05/01/2024 09:30", "01/02/2024"), "line 2: .* day or the month first", {"time_format": "dmy"}),
        (dated("20240105", "20240115"), "line 2: .* a date or seconds", {"time_format": "%Y%m%d"}),
        (dated("202401050930", "202401151705"), "line 2: .* a date or seconds", {"time_format": "%Y%m%d%H%M"}),
        (dated("2019", "2024"), "line 2: .* a year or seconds", {"time_format": "%Y"}),
        (dated("45296.39583", "45306.7"), "line 2: .* a spreadsheet's date", {"time_format": "excel"}),
        (CLEAN.replace("1250.5", '"1,250"'), "line 2: '1,250' .* decimal comma", {"decimal": "."}),
        (CLEAN + "# a,b,c,d\n", "line 4: '# a' may start a comment", {"comment": "#"}),
        (CLEAN.encode("cp1252"), "line 3: this is not utf-8 text", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "line 1: this is not utf-8 text", {"encoding": "utf-16"}),
    ],
)
def test_doubt_names_the_option_that_settles_it(read, text, words, cure):
    with pytest.raises(cg.InvalidValue, match=f"{words}.*--{next(iter(cure)).replace('_', '-')}"):
        read(text, **NAMED)
    assert [row[:2] for row in read(text, **NAMED, **cure)] == [row[:2] for row in EXPECTED]


GOOD = "# Mail\n" + CLEAN + '\n"two\nlines",b,2024-01-01,1\n' + "a,b,2024-01-01,1\n" * 1000


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GOOD + "a,b\n", "line 1,008: it has 2 values, not 4: 'a,b'"),
        (GOOD + "a,,2024-01-01,1\n", "line 1,008: the target is missing"),
        (GOOD + "a,b,,1\n", "line 1,008: the time is missing"),
        (GOOD + "a,b,2024-02-30,1\n", "line 1,008: cannot read the time '2024-02-30'"),
        (GOOD + 'a,b,2024-01-01,"1\na,b,2024-01-01,1\n', "line 1,008: a quoted value is not closed"),
        (GOOD + "a" * 9000 + ",b,2024-01-01,1\n", "line 1,008: the source is 9,000 bytes long"),
        (
            GOOD.replace(",1\n", ",x\n") + "a,b,2024-01-01," + "x" * 1_100_000,
            "line 1,008: the row is .* over the limit",
        ),
        (GOOD.encode() + b"\xff,b,2024-01-01,1\n", "line 1,008: this is not utf-8"),
        (gzip.compress(GOOD.encode())[:-20], "cannot read"),
        (dated("1704447000", "1704447000000"), "line 2: the time .* far smaller than others"),
        (GOOD.replace("2024-01-01", "9" * 12), "line 6: cannot read the time"),
        ("from,to,sent\na,b,1\na,b,2\na,b,999999999999\n", "line 4: the time .* outside the years"),
        (dated("1704447000", "soon"), "line 3: the time 'soon' is no number"),
        (SAVED["JSON lines"] + "[1]\n", "line 4: each line must be one JSON object"),
        (SAVED["JSON lines"] + '{"from": "a", "sent": 1}\n', "line 4: the target is missing"),
        (CLEAN.replace("from", "sender"), "no column 'from'; it has 'sender', 'to', 'sent', 'size'"),
        (pa.table({"from": ["a", None], "to": [1, 2], "sent": [1, 2]}), "row 2: the source is missing"),
        (pa.table({"from": ["a"], "to": [1], "sent": [1], "x": [float("inf")]}), "row 1: the value has inf"),
        (b"PK\x03\x04", "a spreadsheet"),
        ([1], "cannot load a list"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_input_is_named(read, text, words):
    with pytest.raises(cg.InvalidValue, match=words):
        read(text, **NAMED)
