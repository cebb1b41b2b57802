"""COMTRADE 1991, 1999 and 2013, as a .cfg with its .dat or as one .cff; waveforms, or synchrophasors (Annex H)."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import IO

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.comtrade_config import Analog, Config, read_config, sections
from engine.formats.data_lines import Body
from engine.formats.delimited import BLOCK_BYTES, text_blocks
from engine.formats.headers import Heading
from engine.formats.meanings import understood
from engine.formats.naming import MAGNITUDE_OF, describe
from engine.formats.options import ReadOptions, blaming
from engine.formats.reading import Reader, Reading
from engine.formats.rows import Change, Changed, Spool
from engine.formats.sources import Source
from engine.formats.units import ANGLE_UNITS, tidy_unit
from engine.recording import Channel, Finding

# Each binary type, and the value that stands for no reading.
_BINARY = {"BINARY": ("<i2", -(2**15)), "BINARY32": ("<i4", -(2**31)), "FLOAT32": ("<f4", np.finfo(np.float32).min)}
# The phase field. Annex H adds a letter for the part of a phasor; its P stands on phases too, so it says nothing.
_PHASES = {"A": "a", "B": "b", "C": "c", "L1": "a", "L2": "b", "L3": "c", "R": "a", "S": "b", "T": "c", "N": "neutral"}
_PHASES |= {"AN": "a", "BN": "b", "CN": "c", "AB": "ab", "BC": "bc", "CA": "ca"}
_SEQUENCES = {"P": "", "+": "positive", "N": "negative", "-": "negative", "Z": "zero", "0": "zero"}
_PARTS = {"m": "magnitude", "a": "angle", "r": "real", "i": "imaginary"}
_UNIT_BY_FIELD = {"F": "Hz", "DF": "Hz/s"}
# A skew under this share of a sample changes nothing. Each sample is made from twice _SKEW_REACH of its neighbours.
_LEAST_SKEW, _SKEW_REACH = 1e-3, 4


def claim(name: str, together: frozenset[str]) -> str | None:
    suffix = PurePosixPath(name).suffix
    stem = name.removesuffix(suffix)
    if suffix.lower() == ".cff":
        return name
    is_partner = suffix.lower() in (".dat", ".hdr", ".inf") and f"{stem.lower()}.cfg" in together
    return stem if is_partner or suffix.lower() == ".cfg" else None


def _blocks(file: IO[bytes], config: Config, findings: list[Finding]) -> Iterator[np.ndarray]:
    """Columns by rows: the sample's number, its timestamp, the analog counts and the status bits."""
    analog, status = len(config.analogs), len(config.statuses)
    if config.file_type == "ASCII":
        no_reading = 999_999 if config.is_1991 else 99_999
        reserved = np.array([one.largest_count <= no_reading for one in config.analogs], bool).reshape(-1, 1)
        for frame in Body(",", [True] * (2 + analog + status), False, findings).frames(text_blocks(file)):
            block = frame.filter(frame.to_series(0).is_not_null()).to_numpy(order="fortran", writable=True).T
            counts = block[2 : 2 + analog]
            counts[(counts == no_reading) & reserved] = np.nan
            yield block
        return
    kind, absent = _BINARY[config.file_type]
    record = np.dtype([("times", "<u4", (2,)), ("analog", kind, (analog,)), ("status", "u1", (-(-status // 16) * 2,))])
    while content := file.read(record.itemsize * (BLOCK_BYTES // 8 // (2 + analog + status))):
        records = np.frombuffer(content, record, len(content) // record.itemsize)
        bits = np.unpackbits(records["status"], axis=1, count=status, bitorder="little")
        counts = np.where(records["analog"] == absent, np.nan, records["analog"].astype(float))
        times = np.where(records["times"] == 2**32 - 1, np.nan, records["times"])
        yield np.concatenate([times.T, counts.T, bits.T])


def _before_padding(numbers: np.ndarray, stamps: np.ndarray) -> int:
    """How many rows are samples. A file may be filled up to a whole block with one byte, such as 0x1A or zero."""
    padding = np.isnan(numbers) | ((numbers % 0x01010101 == 0) & (stamps == numbers))
    return int(np.flatnonzero(~padding).max(initial=-1)) + 1


def _times_s(numbers: np.ndarray, stamps: np.ndarray, config: Config) -> np.ndarray:
    rates_hz, last_numbers = np.array(config.rates, float).T
    if not (rates_hz > 0).all():
        if np.isnan(stamps).any():
            raise InputError("it has neither a sample rate nor a timestamp for every sample")
        return np.unwrap(stamps, period=2**32) * config.timestamp_s
    if len(rates_hz) == 1:
        return (numbers - 1) / rates_hz[0]
    knots = np.r_[1, last_numbers[:-1], max(last_numbers[-1], numbers[-1])]
    return np.interp(numbers, knots, np.r_[0, np.cumsum(np.diff(knots) / rates_hz)])


def _delayed(values: np.ndarray, delay: float) -> np.ndarray:
    """The values `delay` samples earlier, by Lagrange interpolation."""
    reach = _SKEW_REACH + int(abs(delay))
    nodes = np.arange(1 - _SKEW_REACH, _SKEW_REACH + 1) - int(np.ceil(delay))
    weights = np.zeros(2 * reach + 1)
    for node in nodes:
        weights[reach + node] = np.prod((-delay - nodes[nodes != node]) / (node - nodes[nodes != node]))
    return np.correlate(np.pad(values, reach, "reflect", reflect_type="odd"), weights)


def _without_skew(values: np.ndarray, time_s: np.ndarray, config: Config, skew_s: float) -> np.ndarray:
    for part in np.split(np.arange(len(values)), [last for _, last in config.rates[:-1]]):
        step_s = float(np.median(np.diff(time_s[part[:1000]]))) if len(part) > 2 * _SKEW_REACH else 0
        if step_s and _LEAST_SKEW < abs(skew_s / step_s) < len(part) / 4:
            values[part] = _delayed(values[part], skew_s / step_s)
    return values


def _heading(analog: Analog) -> Heading:
    field, unit = analog.phase.upper(), analog.unit or _UNIT_BY_FIELD.get(analog.phase.upper(), "")
    is_phase = field in _PHASES and tidy_unit(unit) not in ANGLE_UNITS and analog.phase != "Ca"
    if not is_phase and len(field) == 2 and (part := _PARTS.get(field[1].lower())):
        phase = (_PHASES | _SEQUENCES).get(field[0], "")
        return Heading(analog.name, unit, part=part, phase=phase, branch=analog.circuit)
    phase = _PHASES.get(field, "")
    is_unsaid = field in ("A", "B", "C") and not describe(analog.name, unit).phase
    return Heading(analog.name + f" phase {analog.phase}" * is_unsaid, unit, phase=phase, branch=analog.circuit)


def _at_station(channels: Sequence[Channel], config: Config) -> tuple[Channel, ...]:
    """A recorder's channels are all at its station. A PDC's names say at which of its PMUs they are."""
    station, placed = config.station or None, []
    has_phasors = any(channel.quantity in MAGNITUDE_OF for channel in channels)
    for channel, analog in zip(channels, config.analogs, strict=False):
        if not has_phasors:
            # What a name such as "Line 2 IA" has besides its quantity names the circuit.
            rest = " ".join(filter(None, (channel.bus, channel.branch)))
            circuit = analog.circuit or (rest if channel.branch or re.search(r"[^\W\d]{2}", rest) else "")
            channel = replace(channel, bus=None, branch=circuit or None, far_bus=None)
        is_station = (channel.branch or "").casefold() == config.station.casefold()
        placed.append(replace(channel, bus=channel.bus or station, branch=None if is_station else channel.branch))
    return (*placed, *channels[len(placed) :])


def _numbered(numbers: np.ndarray, declared: int, findings: list[Finding]) -> np.ndarray:
    """Each row's number, from 1. Rising numbers show which samples a recorder skipped; any others say nothing."""
    if not len(numbers):
        raise InputError("it is cut short, or its rows are not numbers with commas between them")
    if len(numbers) > 1 and not 0 <= np.median(np.diff(numbers)) <= 1:
        raise InputError("its rows are not numbered in order, so it does not fit its configuration")
    counted = (np.diff(numbers) > 0).all() and numbers[-1] - numbers[0] < max(declared, len(numbers))
    numbers = numbers - numbers[0] + 1 if counted else np.arange(1.0, len(numbers) + 1)
    if numbers[-1] < declared:
        raise InputError(f"it is cut short (truncated): it holds {len(numbers):,} of {declared:,} samples")
    if len(numbers) > declared > 0:
        message = f"The data file holds {len(numbers):,} samples where {declared:,} are declared; all were read."
        findings.append(Finding("assumed", message))
    return numbers


def _reading(config: Config, file: IO[bytes]) -> Reading:
    headings = [*map(_heading, config.analogs), *(Heading(name, is_status=True) for name in config.statuses)]
    declared = config.rates[-1][1]
    limits.check_shape(len(headings), declared)
    # An instrument transformer scales neither an angle nor a frequency, whatever ratio stands beside them.
    scaled = [tidy_unit(one.unit) not in (*ANGLE_UNITS, "Hz", "Hz/s", "pu", "%") for one in config.analogs]
    ratios = [one.ratio if is_scaled else 1 for one, is_scaled in zip(config.analogs, scaled, strict=True)]
    gains, offsets = np.array([(one.gain, one.offset) for one in config.analogs]).reshape(-1, 2).T * [
        ratio or 1 for ratio in ratios
    ]
    findings: list[Finding] = []
    spool, times = Spool(len(headings)), [np.empty((2, 0))]
    for block in _blocks(file, config, findings):
        block[2 : 2 + len(gains)] = block[2 : 2 + len(gains)] * gains[:, None] + offsets[:, None]
        times.append(block[:2].copy())
        spool.append(block[2:])
    numbers, stamps = np.concatenate(times, axis=1)
    samples = _before_padding(numbers, stamps) or len(numbers) * (declared == len(numbers))
    time_s = _times_s(_numbered(numbers[:samples], declared, findings), stamps[:samples], config)
    if None in ratios:
        message = "Values are on the instrument transformers' secondary side, with no ratio, so no power is derived."
        findings.append(Finding("secondary", message))
    elif any(ratio != 1 for ratio in ratios):
        findings.append(Finding("assumed", "Secondary values were scaled to the primary side by their ratios."))
    if config.bad_start:
        findings.append(Finding("unreadable", f"The start time {config.bad_start[:40]!r} cannot be read."))
    skewed = {
        row: Change([row], partial(_without_skew, time_s=time_s, config=config, skew_s=one.skew_s))
        for row, one in enumerate(config.analogs)
        if one.skew_s and scaled[row] and not headings[row].part
    }
    values = Changed(Changed(spool, {}, samples), skewed)
    single_hz = max(config.rates[0][0], 0.0) if len(config.rates) == 1 else 0.0
    reading = Reading(time_s, values, (), config.start_time, tuple(findings), single_hz)
    glance = spool.glance if samples == len(numbers) else values[range(len(headings))][:, :: samples // 61 + 1]
    reading = understood(headings, reading, glance)
    return replace(reading, channels=_at_station(reading.channels, config))


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    files = {source.suffix: source for source in sources}
    if ".cff" in files:
        parts = sections(files[".cff"].read())
        return _reading(read_config(parts[b"CFG"], options.date_order), io.BytesIO(parts[b"DAT"]))
    with blaming(files[".cfg"].name):
        if ".dat" not in files:
            raise InputError("its samples are in a .dat file of the same name, which must come with it")
        config = read_config(files[".cfg"].read(), options.date_order)
    with files[".dat"].open() as file:
        return _reading(config, file)


READER = Reader("COMTRADE", claim, read, bid=3)
