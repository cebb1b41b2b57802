"""From the events of each block to those of the whole stream: merging at the seams, and putting them in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from engine.events.settings import FINDER

Content = TypeVar("Content")
Part = TypeVar("Part")
_SIZES = FINDER.sizes
# How many of an episode's last pieces a new one may overlap.
_LATEST = 4


@dataclass(frozen=True)
class Outline:
    """What merging and ranking need to know of an event, as one block saw it."""

    start_s: float
    end_s: float
    frequency_hz: float
    # How far another block's estimate of the frequency may lie from this one.
    leeway_hz: float
    # As `engine.events.sizes` measures it, and the cycles at that size that would hold the same energy.
    size: float
    cycles: float
    in_megawatts: bool
    # Whether the block shows the time before it.
    shows_start: bool
    # Tells one block from another. A block never splits an event.
    block: str

    @property
    def strength(self) -> float:
        return self.size * min(self.cycles, _SIZES.ranked_cycles * min(max(self.size, _SIZES.faint), 1)) ** 0.5

    @property
    def slack_s(self) -> float:
        """Where the channels change, one block ends just as the next begins."""
        return 0.0 if self.shows_start else FINDER.blocks.seam_cycles / self.frequency_hz

    def continues(self, other: "Outline") -> bool:
        shorter_s = min(self.end_s - self.start_s, other.end_s - other.start_s)
        overlap_s = min(self.end_s, other.end_s) - max(self.start_s, other.start_s)
        # Two views of a brief event may differ in frequency by what its length can resolve.
        leeway_hz = max(self.leeway_hz, other.leeway_hz, 0.5 / max(shorter_s, 1 / self.frequency_hz))
        return (
            self.block != other.block
            and overlap_s > -max(self.slack_s, other.slack_s)
            and abs(self.frequency_hz - other.frequency_hz) < leeway_hz
        )


@dataclass(frozen=True)
class Piece(Generic[Content]):
    outline: Outline
    content: Content


@dataclass(frozen=True)
class Episode(Generic[Content]):
    """One event, from the pieces that the blocks saw of it."""

    # In order of time.
    pieces: tuple[Piece[Content], ...]

    def of(self, part: Callable[[Content], Part]) -> "Episode[Part]":
        return Episode(tuple(Piece(piece.outline, part(piece.content)) for piece in self.pieces))

    @cached_property
    def start_s(self) -> float:
        return min(piece.outline.start_s for piece in self.pieces)

    @cached_property
    def end_s(self) -> float:
        return max(piece.outline.end_s for piece in self.pieces)

    @property
    def largest(self) -> Piece[Content]:
        """The piece that gives its size. One that a block's edge cuts short is measured less well."""
        return max(self.pieces, key=lambda piece: piece.outline.strength)

    @property
    def telling(self) -> Piece[Content]:
        """The piece that gives its verdict: of those that show the onset, if any do, the longest."""

        largest = self.largest.outline

        def worth(piece: Piece[Content]) -> tuple[bool, float]:
            own = piece.outline
            shows_onset = own.shows_start and own.start_s - self.start_s < 0.25 * (own.end_s - own.start_s)
            return shows_onset and own.size > 0.25 * largest.size, own.end_s - own.start_s

        return max(self.pieces, key=worth)

    def pruned(self) -> "Episode[Content]":
        """With only the pieces that can still matter, so that one that lasts for months takes no more room."""
        needed = [self.pieces[0], self.telling, self.largest, *self.pieces[-_LATEST:]]
        return Episode(tuple(piece for piece in self.pieces if any(piece is each for each in needed)))


def join_pieces(
    pieces: Iterable[Piece[Content]], earlier: Iterable[Episode[Content]] = ()
) -> Iterator[Episode[Content]]:
    """The episodes that the pieces make, in whatever order they come, with any earlier ones that they may continue."""
    going = [list(episode.pieces) for episode in earlier]
    for piece in sorted(
        pieces, key=lambda piece: (piece.outline.start_s, piece.outline.frequency_hz, piece.outline.block)
    ):
        outline = piece.outline
        for run in [
            run
            for run in going
            if all(each.outline.end_s < outline.start_s - outline.slack_s for each in reversed(run))
        ]:
            going = [other for other in going if other is not run]
            yield Episode(tuple(run))
        # Of two close lines, each goes on in its own.
        fits = [
            (abs(each.outline.frequency_hz - outline.frequency_hz), number)
            for number, run in enumerate(going)
            for each in run[-_LATEST:]
            if outline.continues(each.outline)
        ]
        if fits:
            going[min(fits)[1]].append(piece)
        else:
            going.append([piece])
    yield from (Episode(tuple(run)) for run in going)


def noticeable(episodes: Sequence[Episode[Content]]) -> list[Episode[Content]]:
    """The strongest first, without the faint tones that every real meter shows, where there is more to see then."""
    ranked = sorted(
        ((episode.largest.outline, episode.start_s, episode.end_s, episode) for episode in episodes),
        key=lambda each: (-each[0].strength, each[1]),
    )

    def is_hidden(own: Outline, start_s: float, end_s: float) -> bool:
        is_faint = own.size < _SIZES.faint
        for other, other_start_s, other_end_s, _ in ranked:
            if other is own:
                return False
            overlap_s = min(end_s, other_end_s) - max(start_s, other_start_s)
            is_dwarfed = own.size < _SIZES.dwarfed_share * other.size
            if overlap_s > 0 and (
                (is_faint and own.in_megawatts) or (is_dwarfed and (is_faint or overlap_s > 0.5 * (end_s - start_s)))
            ):
                return True
        return False

    return [episode for own, start_s, end_s, episode in ranked if not is_hidden(own, start_s, end_s)]
