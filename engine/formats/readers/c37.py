"""IEEE C37.118.2 frames as they came off the wire: a configuration frame, and then data frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from engine.errors import InputError
from engine.formats.c37118.blocks import reading_of
from engine.formats.c37118.decoder import Block, Decoder
from engine.formats.options import ReadOptions, choose
from engine.formats.reading import Reader, Reading, by_suffix
from engine.formats.sources import Source
from engine.recording import Finding

_PIECE_BYTES = 2**20


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    decoder = Decoder()
    streams: dict[str, None] = {}

    def blocks() -> Iterator[Block]:
        with sources[0].open() as file:
            while piece := file.read(_PIECE_BYTES):
                yield from decoder.feed(piece)
        yield from decoder.feed(b"", final=True)

    def is_wanted(block: Block) -> bool:
        streams[code := str(block.configuration.stream)] = None
        return code == (options.variable or next(iter(streams)))

    reading = reading_of(filter(is_wanted, blocks()))
    if streams:
        choose(list(streams), options.variable, "variable", "streams")
    if reading is None:
        why = next(iter(decoder.dropped), "none is whole")
        raise InputError(f"it is cut short, or holds no C37.118 data frames that can be read: {why}")
    findings = [Finding("dropped", f"{count:,} frames were left out: {why}.") for why, count in decoder.dropped.items()]
    if skipped := decoder.splitter.skipped_bytes:
        # A capture stops wherever it is stopped, and every frame before that has its own checksum and time.
        why = "The file is cut short" if decoder.splitter.cut_short else "Frames are damaged"
        findings.append(Finding("damaged", f"{why}: {skipped:,} bytes that make no whole frame were skipped."))
    return replace(reading, findings=(*reading.findings, *findings))


READER = Reader("IEEE C37.118", by_suffix(".c37"), read, bid=3)
