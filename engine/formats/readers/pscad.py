"""PSCAD: an .inf file names the channels, and numbered .out files hold the time and ten channels each."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.errors import InputError
from engine.formats.delimited import read_delimited
from engine.formats.headers import Heading
from engine.formats.meanings import understood
from engine.formats.naming import ANGLES
from engine.formats.options import ReadOptions, blaming
from engine.formats.reading import Reader, Reading, side_by_side
from engine.formats.sources import Source
from engine.recording import Finding
from engine.text import decode

_CHANNELS_PER_FILE = 10
_OUTPUT = re.compile(r"(.+)_(\d{2,3})\.out", re.IGNORECASE)
_ENTRY = re.compile(r'PGB\((\d+)\).*?Desc="([^"]*)"(?:.*?Units="([^"]*)")?')


def claim(name: str, _: frozenset[str]) -> str | None:
    match = _OUTPUT.fullmatch(name) or re.fullmatch(r"(?i)(.+)\.inf", name)
    return match and match[1]


def _headings(index: Source) -> dict[int, Heading]:
    with blaming(index.name):
        entries = _ENTRY.findall(decode(index.read()))
        if not entries:
            raise InputError("it lists no PSCAD channels")
    return {int(number): Heading(name, unit) for number, name, unit in entries}


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    outputs = {int(match[2]): source for source in sources if (match := _OUTPUT.fullmatch(source.name))}
    if not outputs:
        raise InputError("the samples of a PSCAD .inf file are in its .out files, which must come with it")
    listed = next((_headings(source) for source in sources if source.suffix == ".inf"), {})
    parts, named = {}, list[Heading]()
    for number, source in sorted(outputs.items()):
        with source.open() as file:
            table = read_delimited(file, options)
            numbers = [(number - 1) * _CHANNELS_PER_FILE + column for column in range(1, len(table.headings))]
            if listed and numbers and numbers[-1] not in listed:
                raise InputError(f"it holds channel {numbers[-1]}, which the .inf file does not list")
            named += [listed.get(n, Heading(f"PGB({n})")) for n in numbers]
            headings = [Heading("time"), *(Heading(f"PGB({n})", "pu") for n in numbers)]
            parts[source.name] = replace(table, headings=headings).read(options)
    whole = side_by_side(parts)
    # A phasor's parts may lie in different files.
    glance = np.array([whole.values[[row]][0, :: len(whole.time_s) // 61 + 1] for row in range(len(named))])
    whole = understood(named, whole, glance)
    findings = whole.findings
    if len(listed) > len(whole.channels):
        message = f"Only {len(whole.channels)} of the {len(listed)} listed channels are in the .out files given."
        findings += (Finding("skipped", message),)
    # The digits in names such as Iq2 number a model's parts, not its buses.
    metered = {channel.bus for channel in whole.channels if channel.phase or channel.quantity in ANGLES}
    channels = tuple(
        channel if channel.bus in metered else replace(channel, bus=None, branch=None, far_bus=None)
        for channel in whole.channels
    )
    return replace(whole, channels=channels, findings=findings)


READER = Reader("PSCAD", claim, read, bid=2)
