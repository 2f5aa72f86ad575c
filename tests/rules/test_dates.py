import time
from datetime import UTC, date, datetime, timedelta

import pytest

from syncpoint.dates.patterns import Pattern
from tests.formats.test_fields import cell
from tests.rules.cards import evaluate, fault


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-09+01:00", "2026-03-09T00:00:00+01:00"),
        ("2026-03-09-05:00", "2026-03-09T00:00:00-05:00"),
        ("2026-03-09+0100", "2026-03-09T00:00:00+01:00"),
        ("2026-03-09Z", "2026-03-09T00:00:00+00:00"),
        ("20260309T101500.5Z", "2026-03-09T10:15:00.500000+00:00"),
        ("2026-03-09 10:15:00 +0100", "2026-03-09T10:15:00+01:00"),
        ("2026-03-09 10:15:00+01", "2026-03-09T10:15:00+01:00"),
        ("2026-03-09T24:00:00", "2026-03-10T00:00:00"),
        ("2026-03-09T12:00:00.123456000Z", "2026-03-09T12:00:00.123456+00:00"),
        ("2026-W11-1", "2026-03-09T00:00:00"),
        ("Mon, 09 Mar 2026 10:15:00 GMT", "2026-03-09T10:15:00+00:00"),
    ],
)
def test_rules_and_fields_read_a_date_alike(text, expected):
    assert evaluate("str(datetime(x))", text) == cell("datetime", text).isoformat() == expected


@pytest.mark.parametrize(
    "text",
    [
        "2026-W11",
        "2026-03",
        "2026-03-09T12.5",
        "2026-03-09 12:30.5",
        "2026-03-09-10",
        "2026030912000",
        "2026-03-09T10:00+01:75",
        "2026-03-09T12:00:00.123456789Z",
        "9 Mar 2026 12:00:00.1234567",
        "Tue, 9 Mar 2026",
        "03/04/2026",
    ],
)
def test_rules_and_fields_refuse_what_they_would_have_to_guess_or_cut(text):
    assert text in fault("datetime(x)", text)
    assert text in cell("datetime", text)


def test_a_long_fraction_is_refused_only_where_it_would_be_lost():
    text = "2026-03-09T12:00:07.123456789Z"
    assert evaluate("[date(x), year(x), second(x)]", text) == [date(2026, 3, 9), 2026, 7]
    assert evaluate('datetime(strftime(x, "%FT%T.%f%z"))', text) == datetime(
        2026, 3, 9, 12, 0, 7, 123456, UTC
    )
    for rule in (
        "date_add(x, days=1)",
        "timestamp(x)",
        "time(x)",
        "time(x[11:])",
        'strptime(x, "%FT%T.%f%z")',
    ):
        assert "microsecond" in fault(rule, text)


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("1970-01-01 00:01 GMT", "%Y-%m-%d %H:%M %Z", "1970-01-01T00:01:00+00:00"),
        ("2026-07-01 10:00 +0200 CEST", "%F %H:%M %z %Z", "2026-07-01T10:00:00+02:00"),
        ("20271102", "%Y%m%d", "2027-11-02T00:00:00"),
        ("20271102", "YYYYMMDD", "2027-11-02T00:00:00"),
        ("2/1/27 12:05 am", "%d/%m/%y %I:%M %p", "2027-01-02T00:05:00"),
        ("Sat Jan  2 2027", "%a %b %d %Y", "2027-01-02T00:00:00"),
        ("2JAN2027", "%d%b%Y", "2027-01-02T00:00:00"),
        ("0930", "%H%M", "09:30:00"),
    ],
)
def test_strptime_reads_the_same_on_every_host(in_berlin, text, pattern, expected):
    assert evaluate(f'str(strptime(x, "{pattern}"))', text) == expected


@pytest.mark.parametrize(
    ("text", "pattern", "cause"),
    [
        ("2027112", "%Y%m%d", "a date in the form"),
        ("2027-366", "%Y-%j", "a date in the form"),
        ("Mon 2027-01-02", "%a %F", "a date in the form"),
        ("2027-01-02 02:00 PM", "%F %H:%M %p", "a date in the form"),
        ("2027-01-02 02:00", "%F %I:%M", "needs %p"),
        ("2027-01-02 02:00 CET", "%F %H:%M %Z", "only UTC and GMT"),
        ("02.01.", "%d.%m.", "needs a year, a month and a day"),
        ("2027-01", "%Y-%m", "needs a year, a month and a day"),
        ("2027-01-02", "%Y-%M-%d", "needs a year, a month and a day"),
        ("2027-01-02 10:01", "%F %H:%m", "each part only once"),
        ("01/02/27", "%x", "not a date code"),
    ],
)
def test_strptime_invents_nothing(in_berlin, text, pattern, cause):
    assert cause in fault("strptime(x[0], x[1])", [text, pattern])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('strftime(x, "YYYYMMDD")', "20260309"),
        ('strftime(x, "yyyy-MM-dd HH:mm:ss")', "2026-03-09 14:05:07"),
        ('f"{date(x):DDMMMYY}"', "09MAR26"),
        ('strftime(x, "%z")', "-0330"),
        ('strftime("0099-01-02", "%Y")', "0099"),
    ],
)
def test_writing_by_a_pattern(rule, expected):
    assert evaluate(rule, "2026-03-09T14:05:07-03:30") == expected


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ('strftime(x, str("Y-m-d"))', "unknown or repeated"),
        ('strftime(x, str("mm:ss"))', "unclear"),
        ('strftime(x, "%z")', "needs a time with a zone"),
        ('strftime(time(x), "%Y")', "is only a time"),
    ],
)
def test_writing_refuses_a_part_that_is_unknown_or_missing(rule, cause):
    assert cause in fault(rule, "2026-03-09T14:05:07")


@pytest.mark.parametrize(
    "codes", ["%a %d %b %y %I %p", "%A %B %d %Y %H", "%G %V %u %H", "%Y %U %w %H", "%Y %W %a %H"]
)
def test_codes_mean_what_they_do_in_c_and_read_back(codes):
    pattern = Pattern(codes)
    for step in range(3000):
        moment = datetime(2020, 1, 1) + step * timedelta(hours=23)
        assert pattern.write(moment) == moment.strftime(codes)
        assert pattern.read(pattern.write(moment)) == moment


def test_no_format_follows_the_locale():
    assert "is not a format" in fault("format(1234, x)", "n")
