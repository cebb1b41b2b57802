import json
import shutil
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from engine.cli import main
from engine.context import Context
from engine.diagnosis import diagnose
from engine.errors import InputError
from engine.formats.csv_export import write_csv
from engine.recording import Channel, Quantity, Recording
from engine.scanning.archive import merged, scan
from engine.scanning.scanner import Scanner
from engine.signals.preparation import open_prepared

RATE_HZ = 5
# Midnight falls 2,400 s in, and with it the edge between two of a scan's stretches.
START = datetime.fromisoformat("2025-03-09T23:20:00+00:00")
CHANNELS = tuple(Channel(f"B{bus} P (MW)", Quantity.ACTIVE_POWER, "MW", f"B{bus}") for bus in (1, 2, 3))
# The start, the end, the frequency and the shape. The first and the last are one oscillation.
EVENTS = [
    (610, 700, 0.8, (9, -5, 2)),
    (2330, 2520, 0.35, (2, 8, -6)),
    (3300, 3390, 0.8, (1, 2, 9)),
    (4200, 4270, 0.8, (7, -4, 2)),
]


def grid(duration_s, events=EVENTS, rate_hz=RATE_HZ, start=START):
    time_s = np.arange(duration_s * rate_hz) / rate_hz
    values = 500 + np.random.default_rng(0).normal(0, 0.2, (3, len(time_s)))
    for start_s, end_s, frequency_hz, shape in events:
        values += np.outer(
            shape, np.sin(2 * np.pi * frequency_hz * (time_s - start_s)) * (start_s <= time_s) * (time_s < end_s)
        )
    return Recording(time_s, values, rate_hz, CHANNELS, start)


def cut(recording, start_s, end_s):
    span = slice(*np.searchsorted(recording.time_s, [start_s, end_s]))
    start = recording.start_time + timedelta(seconds=start_s)
    return replace(
        recording, time_s=recording.time_s[span] - start_s, values=recording.values[:, span], start_time=start
    )


def write(folder, part, name=None):
    path = folder / (name or f"{part.start_time:%Y-%m-%d/%H%M%S}.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    stamps = np.datetime64(part.start_time.replace(tzinfo=None), "ms") + np.rint(part.time_s * 1000).astype("m8[ms]")
    columns = {channel.name: row for channel, row in zip(part.channels, part.values, strict=True)}
    pl.DataFrame({"Timestamp": stamps, **columns}).write_csv(path, float_precision=4)
    return path


def write_minutes(folder, recording):
    return [
        write(folder, cut(recording, first_s, first_s + 60)) for first_s in range(0, round(recording.duration_s), 60)
    ]


def spans(events):
    seconds = [
        [(datetime.fromisoformat(e[name]) - START).total_seconds() for name in ("start_time", "end_time")]
        for e in events
    ]
    return np.array(seconds)


TRUE_SPANS = pytest.approx(np.array([event[:2] for event in EVENTS]), abs=4)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    write_minutes(folder, grid(4800))
    return folder


@pytest.fixture(scope="module")
def scanned(archive, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return scan(archive, excerpts=True, context=Context(out)), out


def test_events_across_files_and_midnight_are_found_once_and_repeats_share_a_group(scanned):
    result, _ = scanned
    assert spans(result["events"]) == TRUE_SPANS
    assert [event["group"] for event in result["events"]] == [1, 2, 3, 1]
    assert (result["problems"], result["files"]) == ([], 80)


def test_an_excerpt_opens_as_a_recording_of_its_event(scanned):
    result, out = scanned
    event = result["events"][1]
    [again] = diagnose(open_prepared([out / event["excerpt"]])).events
    assert again["start_s"] == pytest.approx(event["start_s"], abs=1)
    assert spans([again]) == pytest.approx(spans([event]), abs=1)
    assert len(list((out / "excerpts").iterdir())) == len(EVENTS)


def test_parts_give_what_one_worker_does(archive, scanned, tmp_path):
    parts = [scan(archive, excerpts=True, part=n, parts=3, context=Context(tmp_path)) for n in (1, 2, 3)]
    assert sum(bool(part["events"]) for part in parts) == 2
    assert merged(json.loads(json.dumps(parts))) == scanned[0]


def test_a_killed_scan_goes_on_from_where_it_was(tmp_path):
    whole = grid(9000, [*EVENTS, (8000, 8100, 1.1, (5, 5, 5))], rate_hz=22)
    for first_s in range(0, 9000, 600):
        write(tmp_path / "in", cut(whole, first_s, first_s + 600))

    def killed(*_):
        if len(list(tmp_path.glob("kept/*/*.json"))) > 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        scan(tmp_path / "in", context=Context(checkpoints=tmp_path / "kept", progress=killed))
    # With its first event taken out and its size kept, a file gives that event only if it is not searched again.
    write(tmp_path / "in", cut(grid(1200, [], rate_hz=22), 600, 1200))
    result = scan(tmp_path / "in", context=Context(checkpoints=tmp_path / "kept"))
    assert spans(result["events"])[:, 0] == pytest.approx([610, 2330, 3300, 4200, 8000], abs=4)


def test_an_untidy_folder_is_listed_and_scanned(tmp_path):
    whole = grid(4800)
    paths = write_minutes(tmp_path, whole)
    for missing in (3, 40, *range(20, 30)):
        paths[missing].unlink()
    shutil.copy(paths[10], tmp_path / "copy.csv")
    write(tmp_path, cut(whole, 930, 1000), "overlap.csv")
    paths[55].rename(paths[55].with_name("late.csv"))
    paths[5].write_bytes(b"\0\1\2")
    paths[7].write_text(paths[7].read_text()[:2000].rpartition(",")[0])
    paths[9].write_text(paths[9].read_text().replace("2025-03-09T23:29:30.000", "2019-01-01T00:00:00.000"))
    (tmp_path / "README.md").write_text("An archive.")
    # One minute comes in another format, and the last ten have lost a meter in the middle of an event.
    write_csv(cut(whole, 660, 720), paths[11])
    for minute in range(71, 80):
        part = cut(whole, 60 * minute, 60 * minute + 60)
        write(tmp_path, replace(part, values=part.values[:2], channels=CHANNELS[:2]))

    result = scan(tmp_path)
    assert spans(result["events"]) == TRUE_SPANS
    said = "\n".join(f"{problem['file']}: {problem['message']}" for problem in result["problems"])
    for words in [
        "232400.csv: Data is missing from 2025-03-09T23:22:59.800+00:00 to 2025-03-09T23:24:00.000+00:00",
        "235000.csv: Data is missing from 2025-03-09T23:39:59",
        "copy.csv: It repeats",
        "overlap.csv: It overlaps",
        "late.csv: It came late",
        "232500.csv: It could not be read",
        "232800.csv: Data is missing",
        "232900.csv: Its rows that are stamped",
        "003100.csv: The channels or the rate change",
    ]:
        assert words in said
    assert "README" not in said


def test_an_hour_that_the_clock_gave_twice_loses_no_event(tmp_path):
    write_minutes(tmp_path / "summer", grid(900, EVENTS[:1]))
    winter = grid(900, [(200, 300, 0.35, (5, 1, 1))])
    write_minutes(tmp_path / "winter", replace(winter, values=winter.values + 3))
    result = scan(tmp_path)
    assert spans(result["events"])[:, 0] == pytest.approx([200, 610], abs=4)
    assert ["clock is set back" in problem["message"] for problem in result["problems"]] == [True]


def test_files_without_a_clock_are_dated_by_their_names(tmp_path, capsys):
    whole = grid(900, EVENTS[:1])
    for first_s in range(0, 900, 300):
        part = cut(whole, first_s, first_s + 300)
        write_csv(replace(part, start_time=None), tmp_path / f"pmu_{part.start_time:%Y%m%d_%H%M}.csv")
    assert main(["scan", str(tmp_path), "--json"]) == 0
    assert spans(json.loads(capsys.readouterr().out)["events"]) == pytest.approx(np.array([[610, 700]]), abs=4)


def test_a_folder_with_nothing_to_scan_says_why(tmp_path):
    write_csv(replace(grid(60), start_time=None), tmp_path / "undated.csv")
    with pytest.raises(InputError, match=r"undated\.csv.*no clock time"):
        scan(tmp_path)


def test_a_live_swing_is_ongoing_within_seconds_and_finished_once():
    whole, scanner = grid(150, [(60, 110, 1, (10, -6, 3))], rate_hz=30), Scanner()
    updates = [scanner.feed(cut(whole, second, second + 1)) for second in range(150)]
    seen_s = [second + 1 for second, update in enumerate(updates) if update.ongoing]
    assert 60 < seen_s[0] <= 72 and 110 <= seen_s[-1] < 125 and len(seen_s) == seen_s[-1] - seen_s[0] + 1
    assert spans(updates[105].ongoing) == pytest.approx(np.array([[60, 105]]), abs=3)
    last = scanner.flush()
    [(event, excerpt)] = [found for update in [*updates, last] for found in update.finished]
    assert (spans([event])[0], last.ongoing) == (pytest.approx([60, 110], abs=1), [])
    assert excerpt.start_time + timedelta(seconds=event["start_s"]) - START < timedelta(seconds=61)


def test_a_live_stream_gives_the_events_of_its_files(scanned):
    whole, scanner = grid(4800), Scanner(quick=False)
    updates = [*(scanner.feed(cut(whole, first_s, first_s + 45)) for first_s in range(0, 4800, 45)), scanner.flush()]
    events = [found.event for update in updates for found in update.finished]
    assert spans(events) == pytest.approx(spans(scanned[0]["events"]), abs=0.3)
