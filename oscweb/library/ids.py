"""Rows by the ids that a form, an address or a setting gave as text."""

from typing import Any


def is_id(text: str | None) -> bool:
    return bool(text and text.isascii() and text.isdecimal() and len(text) < 19)


def picked(rows: Any, text: str | None) -> Any:
    """None where there is no such row."""
    return rows.filter(pk=text).first() if is_id(text) else None


def ticked(rows: Any, texts: list[str]) -> Any:
    return rows.filter(pk__in=list(filter(is_id, texts)))
