"""Folders and streams as pieces, and the overview of their last minutes."""

import time
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from engine.formats import ReadOptions, read_recording
from engine.recording import Channel, Quantity, Recording
from engine.simulation.archive import START, Archive
from engine.streams import feeds
from engine.streams.client import Address
from engine.streams.overview import Overview
from engine.streams.replay import Replay
from tests.engine.c37_frames import stream
from tests.engine.test_streams import gather
from tests.pmu import pmu_csv


def test_a_folder_gives_each_file_once_it_has_settled_and_then_what_it_gains(tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "SETTLED_S", 0.2)
    feed = feeds.FolderFeed(folder := tmp_path / "pdc", ReadOptions(), time.time() - 5)
    with closing(feed.ticks()) as ticks:
        gather(ticks, lambda _: feed.problem)
        assert str(tmp_path) not in feed.problem
        (folder / "monday").mkdir(parents=True)
        for name in ("monday/a.csv", "monday/b.csv.tmp", ".hidden.csv", "README.txt"):
            (folder / name).write_bytes(pmu_csv(duration_s=2))
        [first] = gather(ticks, len)
        assert (first.name, len(first.read().time_s), feed.problem) == ("monday/a.csv", 60, "")
        (folder / "monday/a.csv").write_bytes(pmu_csv(duration_s=3))
        [again] = gather(ticks, len)
        assert again.read().time_s[[0, -1]] == pytest.approx([2, 89 / 30])


def test_a_stream_is_kept_on_disk_within_its_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "MOST_KEPT_BYTES", 1000)
    (old := tmp_path / "1.c37").write_bytes(bytes(2000))
    configuration, values, _ = stream([15, 0])
    with Replay(configuration, values) as replay:
        feed = feeds.StreamFeed(Address.parse(replay.address), tmp_path)
        with closing(feed.ticks()) as ticks:
            given = gather(ticks, len)[0].read()
    kept = read_recording(list(tmp_path.iterdir()))
    assert not old.exists() and (kept.channels, kept.start_time) == (given.channels, given.start_time)
    np.testing.assert_allclose(kept.values[:, : len(given.time_s)], given.values, rtol=1e-6)


def seconds(frequency_hz, first_s, last_s):
    """A second at a time: 10 MW at the frequency in the north, and a south that is silent from 100 s to 130 s."""
    channels = tuple(Channel(f"{bus} P", Quantity.ACTIVE_POWER, "MW", bus) for bus in ("North", "South"))
    for second in range(first_s, last_s):
        time_s = np.arange(30) / 30
        swing = 10 * np.sin(2 * np.pi * frequency_hz * (second + time_s))
        south = np.nan if 100 <= second < 130 else 900
        yield Recording(time_s, np.array([500 + swing, south + swing / 10]), 30, channels, START + timedelta(0, second))


@pytest.mark.parametrize(("frequency_hz", "band"), [(0.05, 0), (0.4, 1), (2.3, 2), (9.0, 3)])
def test_band_rms_finds_a_tone_in_its_own_band_whatever_drops_out(frequency_hz, band):
    overview = Overview()
    pieces = [*seconds(frequency_hz, 0, 200), *seconds(frequency_hz, 210, 260)]
    levels = np.array([point["rms"] for piece in pieces for point in overview.push(piece)])
    assert levels[49, band] == pytest.approx(10 / 2**0.5, rel=0.1)
    assert np.delete(levels[49], band).max() < 1 and levels.max() < 9


def test_the_glance_is_bounded_and_says_what_is_missing():
    overview = Overview()
    for piece in [*seconds(1, -200, 110), *seconds(1, 122, 142)]:
        overview.push(piece)
    glance = overview.glance()
    assert 170 < glance["time_s"][-1] - glance["time_s"][0] < 190 and len(glance["time_s"]) == 2000
    assert list(glance["missing_percent_by_place"]) == ["South"] and 55 < glance["received_percent"] < 80
    assert max(filter(None, glance["traces"][0]["values"])) == pytest.approx(10, abs=0.2)


def test_the_archive_s_pieces_join_into_one_recording_with_the_stated_events():
    archive = Archive(900, events=1)
    pieces, [episode] = list(archive.pieces(60)), archive.episodes
    whole = replace(pieces[0], time_s=np.arange(9000) / 10, values=np.hstack([piece.values for piece in pieces]))
    during = whole.values[4 * episode.plant, whole.span(episode.start_s, episode.end_s)]
    peak_hz = np.fft.rfftfreq(len(during), 0.1)[np.abs(np.fft.rfft(during - during.mean())).argmax()]
    assert peak_hz == pytest.approx(episode.frequency_hz, abs=0.02)
    assert pieces[-1].start_time == START + timedelta(minutes=14)
