"""Bytes to text, for every file that people save."""

from dataclasses import dataclass

# Unicode's, and the code pages in which Windows saves text.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "gb18030", "cp932", "cp949"]


@dataclass(frozen=True)
class FileText:
    """Marks a setting that holds a file's text. A command takes the file's path in its place."""


def encoding_of(content: bytes) -> str:
    """The codec's name. Past the first line, those in plain ASCII are not judged: rows of digits drown the words."""
    if content.isascii() and b"\0" not in content:
        return "utf-8"
    lines = content.splitlines(keepends=True)
    worded = content if b"\0" in content else b"".join([lines[0], *(one for one in lines[1:] if not one.isascii())])
    import chardet

    return chardet.detect(worded, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def decode(content: bytes) -> str:
    """The text, without a byte-order mark. It never fails: a byte that fits no character becomes U+FFFD."""
    return content.decode(encoding_of(content), "replace")
