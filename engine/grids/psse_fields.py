"""The fields of one line of a PSS/E file."""

import re

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|/.*|[^\s,/'"]+|,""")


def split_fields(line: str) -> tuple[list[str], bool]:
    """A line's fields without their quotes, and whether a slash ends them. Two commas in a row leave an empty field."""
    fields: list[str] = []
    after_comma = False
    for token in _TOKEN.findall(line):
        if token[0] == "/":
            return fields, True
        if token != ",":
            fields.append(token.strip("'\"").strip())
        elif after_comma:
            fields.append("")
        after_comma = token == ","
    return fields, False


def to_number(field: str) -> float:
    """Fortran may write an exponent with a D."""
    return float(field.upper().replace("D", "E"))
