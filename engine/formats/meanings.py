"""From a file's headings and values to channels: what the names say, checked against the values."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.formats.headers import Heading
from engine.formats.naming import ANGLE_OF, Meaning, conventions_for, read_name
from engine.formats.pairing import Glance, Phasor, pair
from engine.formats.places import place
from engine.formats.reading import Reading
from engine.formats.rows import Change, Changed, Rows
from engine.formats.stat_words import without_disowned
from engine.recording import Finding, Quantity

# No grid is run at this many kilovolts, and no angle stays at this many degrees.
_SURELY_VOLTS, _NO_ANGLE = 1_200, 1_000
_MAINS_HZ = (45, 65)
# What `csv_export` writes in a channel's description.
_FACTS = re.compile(r"bus=(.*); branch=(.*); far_bus=(.*?)(?:; phase=(\w*); between=(LL|LN|))?")


def understood(headings: Sequence[Heading], reading: Reading, glance: np.ndarray) -> Reading:
    """The reading with a channel for each heading. `glance` is a few samples of each, channels by samples."""
    meanings, seen, findings = _named(headings), Glance(glance), list(reading.findings)
    values = without_disowned(meanings, reading.values, reading.time_s, findings)
    # Only a PMU's own file says which part of a phasor each channel is, and a PMU wraps its angles.
    _check_angles(meanings, seen, values, any(heading.part for heading in headings), findings)
    phasors = pair(meanings, seen, findings)
    place(meanings, phasors, seen, findings)
    for meaning, level in zip(meanings, seen.levels.tolist(), strict=True):
        _check_level(meaning, level)
    values = _in_polar_form(phasors, values)
    channels = tuple(
        replace(meaning.channel(), bus=None, branch=None, far_bus=None)
        if meaning.quantity == Quantity.STATUS and not (heading.code or heading.place)
        else meaning.channel()
        for meaning, heading in zip(meanings, headings, strict=True)
    )
    return replace(reading, values=values, channels=channels, findings=tuple(findings))


def _named(headings: Sequence[Heading]) -> list[Meaning]:
    # The quote that keeps a spreadsheet from running a name as a formula is no part of it.
    names = tuple(re.sub(r"^'(?=[=+\-@'])", "", one.name) if one.name[:1] == "'" else one.name for one in headings)
    conventions, repeats, meanings = conventions_for(names), Counter(names), []
    for name, heading in zip(names, headings, strict=True):
        meaning = read_name(name, heading.unit, heading.code, heading.part, conventions)
        if repeats[name] > 1 and (heading.code or heading.part):
            meaning.name = f"{name} {heading.code or heading.part}"
        if heading.is_status:
            meaning = Meaning(name, Quantity.STATUS, meaning.unit)
        if heading.place:
            meaning = replace(meaning, name=f"{heading.place} {meaning.name}", branch=None).at(heading.place)
        meaning.phase, meaning.branch = meaning.phase or heading.phase, meaning.branch or heading.branch or None
        if heading.description and (facts := _FACTS.fullmatch(heading.description)):
            meaning.bus, meaning.branch, meaning.far_bus = (text or None for text in facts.groups()[:3])
            meaning.phase, meaning.between = facts[4] or "", facts[5] or ""
        meanings.append(meaning)
    return meanings


def _check_angles(
    meanings: Sequence[Meaning], glance: Glance, values: Rows, are_wrapped: bool, findings: list[Finding]
) -> None:
    in_degrees = False
    places = {(one.bus, one.branch, one.label) for one in meanings if one.quantity in ANGLE_OF and one.part != "angle"}
    for row, one in enumerate(meanings):
        if one.part != "angle":
            continue
        level, own = glance.levels[row], glance.values[row]
        # An unwrapped angle can be that large too, but it comes with a magnitude, or has drifted there.
        if not one.unit and level > _NO_ANGLE and (one.bus, one.branch, one.label) not in places:
            if not (np.abs(own[own != 0] - level) > level / 2).any():
                one.part = ""
                findings.append(Finding("assumed", f"It stays near {level:,.0f}, so it is no angle.", one.name))
        elif one.unit == "rad" and (np.abs(own) > 2 * np.pi + 0.01).any() and not (np.abs(own) > 360).any():
            in_degrees = in_degrees or are_wrapped or bool((np.abs(np.diff(values[[row]][0])) > 300).any())
    if in_degrees:
        findings.append(Finding("assumed", "Angles that are said to be in radians range as degrees, and were so read."))
        for one in meanings:
            one.unit = "deg" if one.part == "angle" and one.unit == "rad" else one.unit


def _check_level(meaning: Meaning, level: float) -> None:
    """Gives the unit that the size leaves no doubt of."""
    if meaning.unit:
        return
    if meaning.quantity == Quantity.VOLTAGE and meaning.part != "angle" and level > _SURELY_VOLTS:
        meaning.unit = "V"
    elif meaning.quantity == Quantity.FREQUENCY and _MAINS_HZ[0] < level < _MAINS_HZ[1]:
        meaning.unit = "Hz"
    elif meaning.quantity == Quantity.FREQUENCY and _MAINS_HZ[0] < level / 1000 < _MAINS_HZ[1]:
        meaning.unit = "mHz"


def _in_polar_form(phasors: Sequence[Phasor], values: Rows) -> Rows:
    changes = {}
    for phasor in phasors:
        if phasor.is_whole and phasor.first.part == "real":
            real, imaginary = phasor.meanings
            stem = _shared_name(real.name, imaginary.name)
            vars(real).update(name=f"{stem} magnitude", part="magnitude", unit=real.unit or imaginary.unit)
            vars(imaginary).update(name=f"{stem} angle", part="angle", unit="deg")
            changes[phasor.rows[0]] = Change(phasor.rows, np.hypot)
            changes[phasor.rows[1]] = Change(phasor.rows, lambda x, y: np.degrees(np.arctan2(y, x)))
    return Changed(values, changes) if changes else values


def _shared_name(real: str, imaginary: str) -> str:
    """The real part's name, without the word or letter that says so."""
    for word in reversed(list(re.finditer(r"(?i)real(?:[ _]part)?|re|r", real))):
        if imaginary.startswith(real[: word.start()]) and imaginary.endswith(real[word.end() :]):
            return " ".join(f"{real[: word.start()].rstrip('_.:,')} {real[word.end() :]}".split())
    return real
