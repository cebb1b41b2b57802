"""What one channel's name, type code and unit say about it. The knowledge itself is in conventions.toml."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from engine.formats.units import ANGLE_UNITS, KNOWLEDGE, QUANTITY_BY_UNIT, UNITS_OF, read_unit, split_unit
from engine.recording import PHASES, Channel, Quantity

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
MAGNITUDE_OF = {angle: magnitude for magnitude, angle in ANGLE_OF.items()}
ANGLES = (*ANGLE_OF.values(), Quantity.ROTOR_ANGLE)
# The branch of a bus's one current, where nothing names it.
SOLE_BRANCH = "terminal"
_OUTRANKING = (Quantity.STATUS, Quantity.ROCOF, Quantity.ROTOR_ANGLE)
_SEPARATORS = " _.:-/,;|"


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern.replace(' ', '[ _.:-]*')})(?![a-z])", re.IGNORECASE)


_WORDS, _SYMBOLS, _PARTS, _PHASES = (
    {key: _word(pattern) for key, pattern in KNOWLEDGE[table].items()}
    for table in ("words", "symbols", "parts", "phases")
)
# V, U or I, with what is written on to it: `MVa`, `IL2`, `Vab`, `I1mag`, `Vabc:3`, `VPA`.
_PHASOR_SYMBOL = _word(
    r"(?P<before>[ma](?=[vi][abc](?![a-z])))?(?P<kind>[uvi])"
    r"(?:abc\w*:(?P<third>[123])|abc|[_.\s]?(?P<phase>ab|bc|ca|[abc]n?|l[123])|(?P<neutral>n)|[dqt]|(?P<label>\d+))?"
    r"(?P<after>magnitude|magn?|rms|p?m|angle|angl?|phase|ph|pa|real|re|imag|im)?"
)
# Words that are known even in `CURRENTMAG`, where no capital shows where they end.
_RUN_TOGETHER = re.compile(r"(?i)(?<!over)(?<!under)(?<!con)(voltage|current|frequency|l[123](?=phase))(?!s\b|\d)")
_AS_A_FUNCTION = re.compile(r"(?i)(?<![\w ])(re|real|im|imag|abs|mag|angle)\(([^()]+)\)")
_PHASE_AS_ANGLE = _word("phase|ph")


@dataclass
class Meaning:
    """A channel while it is being understood. For part of a phasor, `quantity` is voltage, current or unknown."""

    name: str
    quantity: Quantity = Quantity.OTHER
    unit: str = ""
    bus: str | None = None
    branch: str | None = None
    far_bus: str | None = None
    phase: str = ""
    between: str = ""
    # "magnitude", "angle", "real" or "imaginary".
    part: str = ""
    # Tells a phasor from the others of its place: the 2 of `I2`.
    label: str = ""

    def channel(self) -> Channel:
        if self.label:
            return self.at(f"{self.bus or ''} {self.label}", label="").channel()
        is_angle = self.part == "angle"
        quantity = ANGLE_OF.get(self.quantity, Quantity.VOLTAGE_ANGLE) if is_angle else self.quantity
        between = (self.between or "LL" * (len(self.phase) == 2)) if quantity == Quantity.VOLTAGE else ""
        return Channel(
            self.name, quantity, self.unit, self.bus, self.branch, self.far_bus, phase=self.phase, between=between
        )

    def at(self, place: str, **more: Any) -> "Meaning":
        """Reads the bus and branch from `Sub:2:Ln:3`, `NORTH:LINE1`, `1431-1401-1`, `Bus 7` or any other name."""
        place = " ".join(place.split()).strip(_SEPARATORS)
        facts: dict[str, Any] = {"bus": re.sub(r"(?i)^bus[ _]*(?=\d+$)", "", place) or None}
        if match := re.fullmatch(r"(?i)(sub:[^:]+|(?!sub:)[^:]*[^:\d][^:]*):\W*([^:]*[^:\d\s].*)", place):
            facts = {"bus": match[1].strip(_SEPARATORS), "branch": match[2]}
        elif match := re.fullmatch(r"(?i)(?:line|branch)?[ _]*(\d+) ?[-_] ?(\d+)(?:[-_](\w{1,2}))?", place):
            facts = _branch(match[1], match[2], match[3])
        return replace(self, **facts | more)


def _branch(bus: str, far_bus: str, circuit: str | None) -> dict[str, Any]:
    return {"bus": bus, "branch": f"{bus}-{far_bus}-{circuit or 1}", "far_bus": far_bus}


@dataclass(frozen=True, eq=False)
class Convention:
    """One maker's way of naming channels; conventions.toml explains the fields."""

    maker: str
    pattern: str
    means: dict[str, Any]
    examples: dict[str, str]
    beside: str = ""

    def read(self, bare: str, given: Meaning) -> Meaning | None:
        if not (match := re.fullmatch(self.pattern, bare)):
            return None
        found = {group: text for group, text in match.groupdict().items() if text}
        if "rest" in found:
            return _by_words(found["rest"], given)
        said = {group: self._words(group, found[group]) for group in ("kind", "phase", "part") if group in found}
        if said.get("kind") == []:
            return None
        meaning = replace(given, label=found.get("label", ""), bus=found.get("bus")).at(
            found.get("bus") or found.get("place", "")
        )
        if "far_bus" in found:
            meaning = replace(meaning, **_branch(found["bus"], found["far_bus"], found.get("circuit")))
        if "far_end" in found and meaning.bus and meaning.far_bus and meaning.branch:
            meaning = replace(meaning, **_branch(meaning.far_bus, meaning.bus, meaning.branch.rpartition("-")[2]))
        elif "far_end" in found:
            meaning.bus = f"{meaning.bus or ''} {found['far_end']}".strip()
        for word in (word for words in said.values() for word in words):
            _take(meaning, word, given)
        # Without a branch, a power would be taken for a plant's output.
        if "load" in found and meaning.quantity in (Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER):
            meaning.branch = "load"
        return meaning

    def _words(self, group: str, text: str) -> list[str]:
        means = [*self.means.get(group, {}).items(), *self.means.items()]
        flags = re.compile(self.pattern).flags
        fitting = (words for key, words in means if isinstance(words, str) and re.fullmatch(key or ".*", text, flags))
        return next(fitting, "").split()


def _take(meaning: Meaning, word: str, given: Meaning) -> None:
    if word in _PARTS:
        meaning.part = word
    elif word in PHASES:
        meaning.phase = word
    elif word in ("LL", "LN"):
        meaning.between = given.between or word
    elif word in QUANTITY_BY_UNIT:
        meaning.unit = given.unit or word
    else:
        meaning.quantity = Quantity(word)


@cache
def all_conventions() -> tuple[Convention, ...]:
    return tuple(Convention(**entry) for entry in KNOWLEDGE["convention"])


@lru_cache(maxsize=8)
def conventions_for(names: tuple[str, ...]) -> tuple[Convention, ...]:
    """Those that may hold for a file with these channels."""
    return tuple(
        convention
        for convention in all_conventions()
        if not convention.beside or any(map(re.compile(convention.beside).fullmatch, names))
    )


def _cut(text: str, match: re.Match[str]) -> str:
    return f"{text[: match.start()]} {text[match.end() :]}"


def _last(matches: Iterable[tuple[str, re.Match[str]]]) -> tuple[str, re.Match[str]] | None:
    return max(matches, key=lambda found: (found[1].end(), -found[1].start()), default=None)


def _found(patterns: dict[str, re.Pattern[str]], text: str) -> list[tuple[str, re.Match[str]]]:
    return [(key, match) for key, pattern in patterns.items() for match in pattern.finditer(text)]


def _fits(quantity: str, unit: str) -> bool:
    implied = QUANTITY_BY_UNIT.get(unit, Quantity.OTHER)
    return implied == Quantity.OTHER or unit in UNITS_OF.get(Quantity(quantity), ())


def _by_words(bare: str, given: Meaning) -> Meaning:
    text, meaning = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z\d])", " ", bare), replace(given)
    if bare.isupper() or bare.islower():
        text = _RUN_TOGETHER.sub(r" \g<0> ", text)
    words = [found for found in _found(_WORDS, text) if _fits(found[0], given.unit)]
    if outranking := next((found for found in words if found[0] in _OUTRANKING), None):
        meaning.quantity = Quantity(outranking[0])
        meaning.unit = {Quantity.STATUS: "", Quantity.ROCOF: given.unit or "Hz/s"}.get(meaning.quantity, given.unit)
        return meaning.at(_cut(text, outranking[1]))
    if (part := _last(_found(_PARTS, text))) and part[0] == "imaginary" and not _names_phasor(_cut(text, part[1])):
        part = None  # `Imag` and `Im` on their own are a current's magnitude.
    is_phasor = given.part or given.unit in ANGLE_UNITS or (part and part[0] != "magnitude")
    word = _last(found for found in words if not is_phasor or found[0] in ANGLE_OF)
    symbols = [] if is_phasor else [found for found in _found(_SYMBOLS, text) if _fits(found[0], given.unit)]
    if (other := word or _last(found for found in symbols if found[0] == symbols[0][0])) and other[0] not in ANGLE_OF:
        meaning.quantity, text = Quantity(other[0]), _cut(text, other[1])
        # Some tools put a symbol after the place, and its description after that.
        return meaning.at(re.sub(r":[PQF]\b", " ", text))
    if part:
        meaning.part, text = given.part or part[0], _cut(text, part[1])
    return _phasor_by_words(text, meaning, Quantity(word[0]) if word else None)


def _names_phasor(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_PHASOR_SYMBOL, _WORDS["voltage"], _WORDS["current"]))


def _phasor_by_words(text: str, meaning: Meaning, kind: Quantity | None) -> Meaning:
    if phase := _last(_found(_PHASES, text)) or _phase_after_word(text):
        meaning.phase, text = meaning.phase or phase[0], _cut(text, phase[1])
    after = None
    for symbol in reversed(list(_PHASOR_SYMBOL.finditer(text))):
        own = Quantity.CURRENT if symbol["kind"] in "iI" else Quantity.VOLTAGE
        # Beside the word, a bare letter is as likely part of the place.
        is_bare = len(symbol[0]) == 1 and not text[: symbol.start()].endswith(":")
        if _fits(own, meaning.unit) and (not kind or (own == kind and not is_bare)):
            kind, after, text = own, symbol.start(), _cut(text, symbol)
            _read_symbol(symbol, meaning)
            break
    if kind and (word := _last(_found({kind: _WORDS[kind]}, text))):
        after, text = word[1].start(), _cut(text, word[1])
    # "Voltage phase" is an angle, and "phase voltage" is not.
    if (phase_word := _PHASE_AS_ANGLE.search(text)) and (kind or meaning.unit in ANGLE_UNITS):
        is_angle = after is None or phase_word.start() > after
        meaning.part, text = meaning.part or "angle" * is_angle, _cut(text, phase_word)
    if kind and meaning.unit in ANGLE_UNITS:
        meaning.part = "angle"
    meaning.quantity = kind or QUANTITY_BY_UNIT.get(meaning.unit, Quantity.OTHER)
    if meaning.quantity not in (*ANGLE_OF, Quantity.OTHER):
        meaning.part = ""
    if not (kind or meaning.part):
        return replace(meaning, phase=meaning.phase * (meaning.quantity in ANGLE_OF))
    return meaning.at(text)


def _phase_after_word(text: str) -> tuple[str, re.Match[str]] | None:
    match = re.search(r"(?i)(?:(?<=voltage)|(?<=current))[ _.:-]*([abc])(?![a-z])", text)
    return match and (match[1].lower(), match)


def _read_symbol(symbol: re.Match[str], meaning: Meaning) -> None:
    phase, added = (symbol["phase"] or symbol["third"] or "").lower(), (symbol["after"] or symbol["before"] or "")
    phase = "abc"[int(phase[-1]) - 1] if phase[-1:].isdigit() else phase.removesuffix("n")
    meaning.phase = meaning.phase or phase or "neutral" * bool(symbol["neutral"])
    meaning.label = symbol["label"] or ""
    parts = {"magnitude": "m|pm|rms", "angle": "a|ph|pa", "real": "re", "imaginary": "im"}
    written = next((part for part, starts in parts.items() if re.match(starts, added.lower())), "")
    meaning.part = meaning.part or written


@lru_cache(maxsize=16_384)
def _read_name(name: str, unit: str, code: str, part: str, conventions: tuple[Convention, ...]) -> Meaning:
    bare, unit_in_name = split_unit(_AS_A_FUNCTION.sub(r"\2 \1", name.strip()))
    unit, between = read_unit(unit) if read_unit(unit)[0] else read_unit(unit_in_name)
    given = Meaning(name, unit=unit, between=between, part=part)
    if quantity := QUANTITY_BY_CODE.get(code.upper()):
        given.quantity, given.part = MAGNITUDE_OF.get(quantity, quantity), "angle" * (quantity in MAGNITUDE_OF)
        return given.at(re.sub(rf"(?i)[ ._:]{code}$", "", name))
    for convention in conventions:
        if meaning := convention.read(bare, given) or (bare != name and convention.read(name.strip(), given)):
            break
    else:
        meaning = _by_words(bare, given)
        # In `NORTH MW`, the unit is all that names the quantity.
        if not meaning.bus and meaning.quantity != Quantity.OTHER and unit_in_name and name.endswith(unit_in_name):
            named = _by_words(bare, Meaning(name)).quantity != Quantity.OTHER
            meaning = meaning if named else meaning.at(bare)
    if meaning.quantity == Quantity.OTHER:
        meaning.quantity = QUANTITY_BY_UNIT.get(meaning.unit, Quantity.OTHER)
    return meaning


def read_name(
    name: str, unit: str = "", code: str = "", part: str = "", conventions: tuple[Convention, ...] | None = None
) -> Meaning:
    """What a column's name means, with its unit, type code and part of a phasor where the file has them."""
    known = _read_name(name, unit, code, part, conventions_for((name,)) if conventions is None else conventions)
    return Meaning(**vars(known))


def is_local_branch(branch: str) -> bool:
    """Whether any station may have a branch of this name, so that two that have one need not share a line."""
    return bool(re.fullmatch(rf"(?i){SOLE_BRANCH}|load|[vi]?[a-z]|[vi]\d+|(ln|line|feeder|bay|ckt)[ _]?\d", branch))


def describe(name: str, unit: str = "", code: str = "") -> Channel:
    """A channel from its name alone, with no regard to its neighbours or its values."""
    return read_name(name, unit, code).channel()


def phase_of(channel: Channel) -> str:
    """One of `PHASES`, as set or as the name says (`MVa`, `Ib angle`, `IL2`, `Vabc:3`), or nothing."""
    return channel.phase or _read_name(channel.name, "", "", "", ()).phase
