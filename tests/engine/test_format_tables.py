"""Tables as people really save them."""

import csv
from datetime import UTC, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from engine.formats import Ambiguous, ReadOptions, delimited, read_recording, rows
from engine.formats.csv_export import write_csv
from engine.formats.naming import describe
from engine.recording import Channel, Quantity, Recording
from engine.signals.preparation import open_prepared
from tests.engine.format_files import CSV, NAMES, ROWS, STAMPS, START, TIME_S, VALUES, lines, write

HEADER, BODY = CSV.split("\n", 1)
EUROPEAN = CSV.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "decimal commas": EUROPEAN,
    "decimal commas in quotes": "".join('"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()),
    "title and details": "PMU export\nRate,50\n2024-03-15,,\n\n" + CSV,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": CSV.replace("\n1.0,", "\n\n,,\n  \n1.0,") + ",,\n\n",
    "footer": CSV + "End of data",
    "windows": b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode() + b"\x1a",
    "old mac": CSV.replace("\n", "\r"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "latin-1": ("Mesures électriques du poste, à 20 °C\n" + CSV).encode("cp1252"),
    "padded": CSV.replace(",", " , "),
    "trailing separator": CSV.replace("\n", ",\n"),
    "units row": "Time,North P,South P\ns,MW,MW\n" + BODY,
    "groups above": ",North,South\nTime,P (MW),P (MW)\n" + BODY,
    "wrapped headings": 'Time,"North P\n(MW)","South P\n(MW)"\n' + BODY,
    "powerfactory": "All calculations;North;South\nb:tnow in s;P in MW;P in MW\n" + EUROPEAN.split("\n", 1)[1],
    "blanks in headings": "# Time (s) North_P (MW) South_P (MW)\n" + BODY.replace(",", "  "),
    "a time for each": lines([["t", NAMES[0], "t", NAMES[1]], *([row[0], row[1], row[0], row[2]] for row in ROWS)]),
    "capitals": HEADER.upper() + "\n" + BODY,
    "comment header": "# " + CSV,
    "time last": lines([[*NAMES, "Time"], *([*row[1:], row[0]] for row in ROWS)]),
    "milliseconds": lines([["time_ms", *NAMES], *([round(row[0] * 1000), *row[1:]] for row in ROWS)]),
    "negatives in brackets": lines([["Time", *NAMES], *([*row[:2], f"({-row[2]})"] for row in ROWS)]),
    "typographic minus": CSV.replace(",", "\t").replace("-", "−"),
    "a column of remarks": lines([["Time", *NAMES, "Remark"], *([*row, "fine"] for row in ROWS)]),
}
TIMES = {
    "iso": lambda stamp: stamp.isoformat(),
    "zulu": lambda stamp: stamp.isoformat() + "Z",
    "offset": lambda stamp: (stamp + timedelta(hours=5.5)).isoformat(" ") + "+05:30",
    "named zone": lambda stamp: f"{stamp - timedelta(hours=4)} EDT",
    "day first": lambda stamp: stamp.strftime("%d/%m/%Y %H:%M:%S.%f"),
    "month first": lambda stamp: stamp.strftime("%m/%d/%y %I:%M:%S.%f %p"),
    "month name": lambda stamp: stamp.strftime("%d-%b-%Y %H:%M:%S.%f"),
    "dots": lambda stamp: stamp.strftime("%d.%m.%Y %H:%M:%S,%f"),
    "compact": lambda stamp: stamp.strftime("%Y%m%d_%H%M%S.%f"),
    "two columns": lambda stamp: stamp.strftime("%Y/%m/%d;%H:%M:%S.%f"),
    "numbered date": lambda stamp: stamp.strftime("%Y%m%d;%H:%M:%S.%f"),
    "epoch": lambda stamp: f"{stamp.replace(tzinfo=UTC).timestamp():.6f}",
    "epoch microseconds": lambda stamp: str(round(stamp.replace(tzinfo=UTC).timestamp() * 1e6)),
}


def read(folder, content, **options):
    return read_recording(write(folder, a__csv=content), ReadOptions(**options))


def timed(times):
    header = ["Date", "Time"] if ";" in times[0] else ["Timestamp"]
    return lines([[*header, "P"], *zip(times, VALUES[0], strict=False)], ";")


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_reads_like_the_clean_file(content, tmp_path):
    recording = read(tmp_path, content)
    np.testing.assert_array_equal(recording.values, VALUES)
    np.testing.assert_allclose(recording.time_s, TIME_S)
    assert [(channel.quantity, channel.unit, channel.bus.lower()) for channel in recording.channels] == [
        (Quantity.ACTIVE_POWER, "MW", "north"),
        (Quantity.ACTIVE_POWER, "MW", "south"),
    ]


@pytest.mark.parametrize("spell", TIMES.values(), ids=TIMES)
def test_times_keep_their_microseconds_over_midnight(spell, tmp_path):
    recording = read(tmp_path, timed([spell(stamp) for stamp in STAMPS]))
    assert recording.start_time == START.replace(tzinfo=UTC)
    np.testing.assert_allclose(recording.time_s, TIME_S, atol=1e-7)
    assert len(recording.channels) == 1


@pytest.mark.parametrize("form", ["%H:%M:%S.%f", "%M:%S.%f"])
def test_times_of_day_run_on_past_midnight(form, tmp_path):
    np.testing.assert_allclose(read(tmp_path, timed([stamp.strftime(form) for stamp in STAMPS])).time_s, TIME_S)


AUTUMN = [f"2024-10-27 {hour:02}:{minute:02}:00" for hour in (1, 2, 2, 3) for minute in range(0, 60, 2)]
DOUBTS = {
    "no time": (lines([NAMES, *VALUES.T]), "rate_hz", 50, 50),
    "whole seconds only": (timed([stamp.strftime("%Y-%m-%d %H:%M:%S") for stamp in STAMPS]), "rate_hz", 50, 50),
    "unnamed time": (CSV.replace("Time", "x"), "time_column", "x", 50),
    "day or month": (timed([f"01/02/2024 10:00:{second:06.3f}" for second in TIME_S]), "date_order", "day-first", 50),
    "unit of time": (timed([str(20 * row) for row in range(99)]), "time_unit", "ms", 50),
    "spreadsheet days": (timed([str(45000 + second / 86400) for second in range(99)]), "time_unit", "days", 1),
    "comma": ("t;P\n" + "".join(f"{row};1,{200 + row}\n" for row in range(99)), "decimal", "comma", 1),
    "daylight saving": (timed(AUTUMN), "time_zone", "Europe/Paris", 1 / 120),
}


@pytest.mark.parametrize(("content", "option", "answer", "rate_hz"), DOUBTS.values(), ids=DOUBTS)
def test_asks_where_the_file_is_ambiguous(content, option, answer, rate_hz, tmp_path):
    with pytest.raises(Ambiguous, match=rf"^a\.csv: .*; set {option}") as doubt:
        read(tmp_path, content)
    question = doubt.value.question
    assert question["option"] == option and len(question["preview"]) > 5
    assert not question["choices"] or answer in question["choices"]
    assert np.diff(read(tmp_path, content, **{option: answer}).time_s) == pytest.approx(1 / rate_hz, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Estação Norte", "cp1252"), ("Angle (°)", "cp1252"), ("Мощность линии", "cp1251"), ("電圧の位相", "cp932")],
)
def test_names_survive_a_windows_code_page(name, encoding, tmp_path):
    assert read(tmp_path, CSV.replace(NAMES[0], name).encode(encoding)).channels[0].name == name


def test_thousands_marks_are_no_decimals(tmp_path):
    for content in ("t;P\n0,5;1.234,5\n1,0;2.000\n1,5;1 000,25\n", 't,P\n0.5,"1,234.5"\n1.0,"2,000"\n1.5,1000.25\n'):
        assert read(tmp_path, content).values.tolist() == [[1234.5, 2000, 1000.25]]


def test_words_in_cells_are_missing_and_reported(tmp_path):
    recording = read(tmp_path, "t,P,Q\n0,Bad,1\n0.1,2,#VALUE!\n0.2,3,N/A\n0.3,4,4\n")
    np.testing.assert_array_equal(recording.values, [[np.nan, 2, 3, 4], [1, np.nan, np.nan, 4]])
    assert "'Bad'" in recording.findings[0].message


def test_a_row_with_too_many_values_is_refused(tmp_path):
    with pytest.raises(InputError, match="more values than the table has columns"):
        read(tmp_path, CSV.replace("\n1.0,", "\n1.0,5,"))


def test_channels_on_different_clocks_are_refused(tmp_path):
    with pytest.raises(InputError, match="different times"):
        read(tmp_path, lines([["t", "P", "t", "Q"], *([row[0], 1, 2 * row[0], 1] for row in ROWS)]))


def test_long_table_whose_terminals_share_no_time(tmp_path):
    body = [[row[0] + 0.002 * at, f"Bus {at + 1}", row[at + 1]] for row in ROWS for at in (0, 1)]
    recording = read(tmp_path, lines([["time", "station", "frequency"], *body]))
    np.testing.assert_array_equal(recording.values, VALUES)
    assert [channel.bus for channel in recording.channels] == ["1", "2"]


def test_a_file_larger_than_memory_reads_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 500)
    monkeypatch.setattr(rows, "MEMORY_VALUES", 100)
    np.testing.assert_array_equal(read(tmp_path, CSV).values, VALUES)


@pytest.mark.parametrize(
    ("name", "quantity", "unit", "bus"),
    [
        ("Bus 14 Voltage Angle [rad]", "voltage_angle", "rad", "14"),
        ("PMU2_IMag", "current", "", "PMU2"),
        ("ShelbyFrequency", "frequency", "", "Shelby"),
        ("Q_G3_Mvar", "reactive_power", "Mvar", "G3"),
        ("ANGL 7[ALDER 20.0]1", "rotor_angle", "deg", "7"),
        ("ANGL 7 [ALDER 20.0]", "voltage_angle", "deg", "7"),
        ("POWR 7 TO 9 CKT '2 '", "active_power", "MW", "7"),
        ("Phase 2 pump", "other", "", None),
        ("Pressure", "other", "", None),
    ],
)
def test_names_tell_what_is_measured(name, quantity, unit, bus):
    channel = describe(name)
    assert (channel.quantity, channel.unit, channel.bus) == (quantity, unit, bus)


names = st.text("ab 1=+-@'\",;é<>", min_size=1, max_size=12).map(lambda name: " ".join(f"{name}x".split()))


@given(st.lists(names, min_size=1, max_size=4, unique=True), st.integers(0, 99))
def test_written_csv_reads_back_and_runs_no_formula(tmp_path_factory, names, seed):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    channels = tuple(Channel(name, Quantity.ACTIVE_POWER, "MW", "7", "7-9-1", "9") for name in names)
    values = np.random.default_rng(seed).normal(size=(len(names), len(TIME_S)))
    filled = np.broadcast_to(TIME_S == 1, values.shape)
    write_csv(Recording(TIME_S, values, 50, channels, START.replace(tzinfo=UTC), filled), path)
    again = open_prepared([path])
    assert (again.channels, again.start_time) == (channels, START.replace(tzinfo=UTC))
    np.testing.assert_array_equal(again.filled, filled)
    np.testing.assert_array_equal(again.values[~filled], values[~filled])
    assert not any(name[0] in "=+-@" for name in next(csv.reader(path.read_text("utf-8").splitlines())))
