"""What a channel's name, type code and unit say about it."""

import re
from dataclasses import replace
from functools import lru_cache

from engine.recording import Channel, Quantity

# The four-header CSV's codes. The first of each is the one that is written.
TYPE_CODES = {
    Quantity.VOLTAGE: ("VM", "VPM", "VRMS"),
    Quantity.VOLTAGE_ANGLE: ("VA", "VPA"),
    Quantity.CURRENT: ("IM", "IPM", "IRMS"),
    Quantity.CURRENT_ANGLE: ("IA", "IPA"),
    Quantity.ACTIVE_POWER: ("P", "MW"),
    Quantity.REACTIVE_POWER: ("Q", "MVAR"),
    Quantity.FREQUENCY: ("F", "FREQ"),
    Quantity.ROCOF: ("RCF", "ROCOF", "DFDT", "DF"),
    Quantity.ROTOR_ANGLE: ("DELTA",),
    Quantity.SPEED: ("SPEED",),
    Quantity.STATUS: ("D", "STAT", "STATUS", "DIGITAL"),
    Quantity.OTHER: ("OTHER", "A", "ANALOG", "T"),
}
QUANTITY_BY_CODE = {code: quantity for quantity, codes in TYPE_CODES.items() for code in codes}
ANGLE_OF = {Quantity.VOLTAGE: Quantity.VOLTAGE_ANGLE, Quantity.CURRENT: Quantity.CURRENT_ANGLE}
ANGLES = (*ANGLE_OF.values(), Quantity.ROTOR_ANGLE)

_UNITS_OF = {
    Quantity.VOLTAGE: {"V": "v volt volts", "kV": "kv"},
    Quantity.CURRENT: {"A": "a amp amps ampere amperes", "kA": "ka"},
    Quantity.ACTIVE_POWER: {"W": "w watt watts", "kW": "kw", "MW": "mw"},
    Quantity.REACTIVE_POWER: {"var": "var", "kvar": "kvar", "Mvar": "mvar mvars"},
    Quantity.FREQUENCY: {"Hz": "hz", "mHz": "mhz"},
    Quantity.ROCOF: {"Hz/s": "hz/s hz/sec"},
    Quantity.SPEED: {"rpm": "rpm", "rad/s": "rad/s"},
    Quantity.OTHER: {
        "deg": "deg degree degrees °",
        "rad": "rad radian radians",
        "pu": "pu p.u. p.u",
        "%": "%",
        "s": "s sec secs second seconds",
        "ms": "ms msec millis millisecond milliseconds",
        "us": "us usec µs μs microsecond microseconds",
        "ns": "ns nanoseconds",
        "min": "minutes",
        "h": "hours",
    },
}
UNITS = {word: unit for units in _UNITS_OF.values() for unit, words in units.items() for word in words.split()}
_QUANTITY_BY_UNIT = {unit: quantity for quantity, units in _UNITS_OF.items() for unit in units}


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern.replace(' ', '[ _.:-]*')})(?![a-z])", re.IGNORECASE)


_V, _I = "(?:voltage|volts?|v|u)", "(?:current|curr?|i)"
_PHASE = "(?: (?:phase )?[abc]| pos)?"
_MAGNITUDE, _ANGLE = "(?:magnitude|magn?|rms)", "(?:phase angle|angle|angl?|phase|ph|theta)"
# Tried in order.
_WORDS = {
    Quantity.STATUS: _word("status|stat|digitals?|flags?|quality|time code|(?:term|terminal|pmu|device|point) id"),
    Quantity.ROCOF: _word("rocof|df/? dt|dfreq"),
    Quantity.ROTOR_ANGLE: _word("(?:rotor|load|power) angle|delta(?= (?:g|gen)? \\d|$)"),
    Quantity.CURRENT_ANGLE: _word(f"{_I}{_PHASE} {_ANGLE}|{_ANGLE} {_I}|ipa|ai[abc]"),
    Quantity.VOLTAGE_ANGLE: _word(f"{_V}{_PHASE} {_ANGLE}|{_ANGLE} {_V}|vpa|av[abc]|angle|angl?|theta"),
    Quantity.REACTIVE_POWER: _word("reactive(?: power)?|q(?:e|g|gen|out|elec)?|mvar|vars"),
    Quantity.ACTIVE_POWER: _word("(?:active|real) power|power(?! factor)|p(?:e|g|gen|out|elec)?|mw"),
    Quantity.FREQUENCY: _word("frequency|freq|f"),
    Quantity.SPEED: _word("speed|omega|spd"),
    Quantity.CURRENT: _word(f"{_I}{_PHASE} {_MAGNITUDE}|{_MAGNITUDE} {_I}|current|ip?m|mi[abc]|i(?:abc|[abcdqn])?"),
    Quantity.VOLTAGE: _word(
        f"{_V}{_PHASE} {_MAGNITUDE}|{_MAGNITUDE} {_V}|voltage|volts?|vp?m|mv[abc]|[uv](?:abc|[abcdqnt])?"
    ),
}
_BRACKETED = re.compile(r"\s*[(\[{]\s*([^()\[\]{}]*?)\s*[)\]}]\s*$|[_ /]([^_ /]{2,}|[VAs])$")
_PSSE = re.compile(
    r"(?:\d+ - )?(ANGL|POWR|VARS|SPD|VOLT|FREQ|ETRM|ITRM|PMEC|EFD|IFD|PLOD|QLOD)\s*(\d+)\s*"
    r"(?:(?:\[.*?\])?\s*TO\s+(\d+)\s*(?:\[.*?\])?\s*CKT\s*'?\s*(\w+).*|\[.*\]\s*(\S*))",
    re.IGNORECASE,
)
_PSSE_QUANTITIES = {
    "VOLT": Quantity.VOLTAGE,
    "ETRM": Quantity.VOLTAGE,
    "ITRM": Quantity.CURRENT,
    "POWR": Quantity.ACTIVE_POWER,
    "PLOD": Quantity.ACTIVE_POWER,
    "VARS": Quantity.REACTIVE_POWER,
    "QLOD": Quantity.REACTIVE_POWER,
    "SPD": Quantity.SPEED,
    "FREQ": Quantity.FREQUENCY,
}


def tidy_unit(text: str) -> str:
    text = text.strip(" ()[]{}")
    return text if text in ("mW", "MHz") else "" if text.lower() in ("-", "none") else UNITS.get(text.lower(), text)


def split_unit(name: str) -> tuple[str, str]:
    """Takes the unit off `P (MW)`, `V [kV]`, `Q in Mvar` or `time_ms`."""
    name = re.sub(r" in (\S+)$", lambda found: f" ({found[1]})" if found[1].lower() in UNITS else found[0], name)
    match = _BRACKETED.search(name)
    # A lone letter after an underscore is as likely a phase.
    if match and (match[1] or match[2] or "").lower() in UNITS and match[2] not in ("A", "V"):
        return name[: match.start()], tidy_unit(match[1] or match[2])
    return name, ""


def phase_of(channel: Channel) -> str:
    """One of `PHASES`, as set or as the name ends on it or spells it out (`MVa`, `Ib angle`, `Vabc:3`), or nothing."""
    if channel.phase:
        return channel.phase
    name = channel.name
    if match := re.search(r"(?i)abc\w*:([123])", name):
        return "abc"[int(match[1]) - 1]
    match = re.search(r"(?i)(?<![a-z])(?:[ma]?[uvi]|phase|voltage|current)[ _.]?([abc])(?:mag|ang|(?![a-z]))", name)
    return match[1].lower() if match else ""


def located(channel: Channel, place: str) -> Channel:
    """Reads the bus and branch from `Sub:2:Ln:3`, `1431-1401-1`, `Bus 7` or any other name of a terminal."""
    place = " ".join(place.split()).strip(" _.:-/,;|")
    if match := re.fullmatch(r"(?i)(sub:[^:]+):(.+)", place):
        return replace(channel, bus=match[1], branch=match[2])
    if match := re.fullmatch(r"(?i)(?:line|branch)?[ _]?(\d+)[-_](\d+)(?:[-_](\w{1,2}))?", place):
        return replace(channel, bus=match[1], branch=f"{match[1]}-{match[2]}-{match[3] or 1}", far_bus=match[2])
    return replace(channel, bus=re.sub(r"(?i)^bus[ _]*(?=\d+$)", "", place) or None)


def _psse_channel(name: str, match: re.Match[str]) -> Channel:
    kind, bus, far_bus, circuit, machine = match[1].upper(), *match.groups()[1:]
    if kind == "ANGL":
        return Channel(name, Quantity.ROTOR_ANGLE if machine else Quantity.VOLTAGE_ANGLE, "deg", bus)
    quantity = _PSSE_QUANTITIES.get(kind, Quantity.OTHER)
    if far_bus:
        return Channel(name, quantity, "MW" if kind == "POWR" else "Mvar", bus, f"{bus}-{far_bus}-{circuit}", far_bus)
    return Channel(name, quantity, "pu", bus)


@lru_cache(maxsize=4096)
def describe(name: str, unit: str = "", code: str = "") -> Channel:
    """A channel from its column's name and, where the file has them, its unit and type code."""
    if match := _PSSE.fullmatch(name.strip()):
        return _psse_channel(name, match)
    bare, unit_in_name = split_unit(name)
    unit = tidy_unit(unit) or unit_in_name
    bare = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", bare)
    if code.upper() in QUANTITY_BY_CODE:
        place = re.sub(rf"(?i)[ ._:]{code}$", "", name)
        return located(Channel(name, QUANTITY_BY_CODE[code.upper()], unit), place)
    by_unit = _QUANTITY_BY_UNIT.get(unit, Quantity.OTHER)
    for quantity, word in _WORDS.items():
        found = list(word.finditer(bare))
        if found and by_unit in (quantity, Quantity.OTHER):
            if unit in ("deg", "rad"):
                quantity = ANGLE_OF.get(quantity, quantity)
            if quantity == Quantity.STATUS:
                return Channel(name, quantity)
            place = bare[: found[-1].start()] + " " + bare[found[-1].end() :]
            return located(Channel(name, quantity, unit or ("Hz/s" if quantity == Quantity.ROCOF else "")), place)
    return Channel(name, by_unit, unit)


def with_angles_told_apart(channels: list[Channel]) -> list[Channel]:
    """`VA` beside `VM` is an angle, whereas beside `VB` it is a phase."""
    magnitudes = {channel.name.lower() for channel in channels}

    def is_angle(channel: Channel) -> bool:
        partner = re.sub(r"(?<![a-z])([vi])a(?![a-z])", r"\1m", channel.name.lower())
        return (
            channel.quantity in ANGLE_OF
            and not channel.unit
            and partner != channel.name.lower()
            and partner in magnitudes
        )

    return [replace(c, quantity=ANGLE_OF[c.quantity]) if is_angle(c) else c for c in channels]
