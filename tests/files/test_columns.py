import math
from datetime import UTC, date, datetime

import pytest

from abstats.errors import AbstatsError
from abstats.files.options import FileOptions
from abstats.files.read import read_file


@pytest.fixture
def column(tmp_path):
    def column(cells, numeric=False, **options):
        path = tmp_path / "data.csv"
        path.write_text("k;x\n" + "".join(f"k;{cell}\n" for cell in cells), encoding="utf-8")
        return read_file(path, FileOptions(**options), numeric=["x"] * numeric)["x"].to_list()

    return column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "null", "None", "0"], [1, None, None, None, 0]),
        (["1"] * 5000 + ["1.6"], [1.0] * 5000 + [1.6]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1.234", "0,5"], [1234.0, 0.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1 234,5 €", "−1,5e2"], [1234.5, -150.0]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567.0]),
        (["inf", "-Infinity", "1,5"], [math.inf, -math.inf, 1.5]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["9007199254740993", "1.5"], ["9007199254740993", "1.5"]),
        (["123456789012345678901", "1"], ["123456789012345678901", "1"]),
        (["007", "7"], ["007", "7"]),
        (["TRUE", "no", "1", "N/A"], [True, False, True, None]),
        (["web", "None", "NA", "3"], ["web", "None", None, "3"]),
        (["1.2.10", "3.4.11"], ["1.2.10", "3.4.11"]),
        (["2026-02-01", ""], [date(2026, 2, 1), None]),
        (["01/02/2026", "13/02/2026"], [date(2026, 2, 1), date(2026, 2, 13)]),
        (["1/2/26", "1/13/26"], [date(2026, 1, 2), date(2026, 1, 13)]),
        (["01/01/2026"], [date(2026, 1, 1)]),
        (["1 Feb 2026", "February 1, 2026", "01-FEB-26", "2026/2/1"], [date(2026, 2, 1)] * 4),
        (["2026-02-01", "2026-02-01 0:00", "Feb 1, 2026 12:00 AM"], [datetime(2026, 2, 1)] * 3),
        (["13.2.2026 1:05:09.25 pm"], [datetime(2026, 2, 13, 13, 5, 9, 250000)]),
        (["2026-02-01T00:00:00Z"], [datetime(2026, 2, 1, tzinfo=UTC)]),
        (["2026-02-01 01:00:00+01"], [datetime(2026, 2, 1, tzinfo=UTC)]),
        (
            ["2026-02-01T05:30+05:30", "2026-01-31 20:30:00 -0330", "2026-02-01 00:00:00 UTC"],
            [datetime(2026, 2, 1, tzinfo=UTC)] * 3,
        ),
    ],
)
def test_types(column, cells, expected):
    values = column(cells)
    assert values == expected
    assert list(map(type, values)) == list(map(type, expected))


def test_nan_is_not_missing(column):
    assert math.isnan(column(["NaN", "1,5"])[0])


@pytest.mark.parametrize(
    ("cells", "numeric", "message"),
    [
        (["12", "1.234"], False, r"line 3, column 'x': '1\.234' .*--decimal"),
        (["1,234"], True, "'1,234' .*--decimal"),
        (["1,5", "2,5", "3.5"], False, r"line 4.*'3\.5' .*decimal mark ','"),
        (["1"] * 20 + ["l2"], False, "line 22.*'l2' is not a number"),
        (["a", "b"], True, r"line 2.*'a' \(and 1 more\) is not a number"),
        (["yes"] * 9 + ["maybe"], True, "'maybe' is neither true nor false"),
        (["$1", "€1"], True, "another currency"),
        (["123456789012345678901"], True, "too many digits"),
        (["01/01/2026", "01/02/2026"], False, "line 3.*2026-02-01 or 2026-01-02.*--date-order"),
        (["13-02-26"], False, "2026-02-13 or 2013-02-26"),
        (["13/02/2026", "14/02/2026", "02/15/2026"], False, "line 4.*--date-order"),
        (["2026-02-01"] * 9 + ["soon"], False, "line 11.*'soon' is not a date"),
        (["2026-02-01", "2026-02-30"], False, "line 3.*not a date"),
        (["2026-02-01 25:00"], False, "not a date"),
        (["2026-02-01 10:00Z", "2026-02-01 10:00"], False, "line 3.*no UTC offset"),
    ],
)
def test_refusals(column, cells, numeric, message):
    with pytest.raises(AbstatsError, match=message):
        column(cells, numeric)


def test_options_settle_what_is_ambiguous(column):
    assert column(["1.234"], decimal=".") == [1.234]
    assert column(["1.234"], decimal=",") == [1234]
    assert column(["01/02/03"], date_order="dmy") == [date(2003, 2, 1)]
    assert column(["01/02/03"], date_order="mdy") == [date(2003, 1, 2)]
    assert column(["01/02/03"], date_order="ymd") == [date(2001, 2, 3)]


def test_another_column_or_the_delimiter_settles_the_decimal_mark(tmp_path):
    path = tmp_path / "data.csv"
    for content, row in [("a;b\n1.234;0,5\n", (1234, 0.5)), ("a,b\n1.234,NA\n", (1.234, None))]:
        path.write_text(content)
        assert read_file(path).rows() == [row]
