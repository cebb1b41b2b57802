"""Serves a recording as a live stream, for trying a monitor."""

from contextlib import suppress

from engine.context import Context
from engine.formats import ReadOptions
from engine.jobs import Job
from engine.results import Versioned
from engine.settings import RecordingFiles, setting


class ReplaySettings(ReadOptions):
    files: RecordingFiles = setting(..., "The files of one recording.", flag="files", min_length=1)
    port: int = setting(4712, "The port on loopback; 0 takes a free one.", ge=0, le=65535)
    udp: bool = setting(False, "Serve over UDP, not TCP.")
    once: bool = setting(False, "Stop at the recording's end, rather than begin again.")


class Replayed(Versioned):
    address: str
    frames: int


def run(settings: ReplaySettings, context: Context) -> Replayed:
    from engine.signals.preparation import open_prepared
    from engine.streams.replay import Replay
    from engine.streams.stations import as_stream

    configuration, values = as_stream(open_prepared(settings.files, settings))
    replay = Replay(configuration, values, settings.port, settings.udp)
    count = len(configuration.stations)
    size = f"{count} PMU{'s' * (count > 1)} at {configuration.rate_hz:g} frames a second"
    print(f"Serving {size} at {replay.address}\nGive a monitor that address. Ctrl-C stops it.", flush=True)
    with suppress(KeyboardInterrupt):
        replay.serve(settings.once)
    return {"address": replay.address, "frames": replay.frames_sent}


def describe(result: Replayed) -> str:
    return f"Sent {result['frames']:,} frames."


JOB = Job(
    "replay",
    "Replay a recording",
    "Serve a recording as an IEEE C37.118 stream on loopback.",
    ReplaySettings,
    run,
    describe,
    queue=None,
)
