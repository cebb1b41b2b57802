"""What the network reads at each bus: how well a source there fits the phasors, and what the bus's own meters show.

A source injects P and Q at its bus, so all that a bus can cause lies in a plane of the meters' space. A governor, an
exciter and a load are each one direction in that plane.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from engine.grids import Grid
from engine.grids.network import terminal_buses, terminal_jacobian
from engine.grids.response import USUAL_LOAD_EXPONENTS, UnitResponse, balance_matrix, unit_response
from engine.localization.lcgs.layout import normalized_links

KINDS = ("governor", "exciter", "load")
MOST_READINGS = 400
# The buses that the network is shown: those that fit best, and those that fit best beside the best.
FIRST_BUSES, SECOND_BUSES = 32, 16
# Room for a shortlist's links, loops included, for each of its buses.
_LINKS_PER_BUS = 4
# The model's errors are taken to have a thirtieth of the responses' variance, so noise counts that much more.
_NOISE_WEIGHT = 30
_TINY = 1e-12


class Doubt(NamedTuple):
    """The errors that a fit allows for, as variances beside that of the responses to all sources."""

    # On every channel alike, and in proportion to its own swing.
    floor: float
    gain: float
    # Of each PMU's delay, in s², and so likewise 30 times the true one.
    delay: float


# No one allowance suits every day, so the network is shown fits from the most trusting to the least.
DOUBTS = Doubt(0.002, 0.002, 0.0), Doubt(0.02, 0.02, 0.01), Doubt(0.5, 0.1, 0.01)
FEATURES = len(DOUBTS) * (3 * (len(KINDS) + 1) + 4) + 12


@dataclass(frozen=True)
class Shortlists:
    """For each sample, a few of the grid's buses and the branches between them."""

    # Samples by places: positions in the grid, the best fit first.
    buses: np.ndarray
    # Samples by places by `FEATURES`.
    features: np.ndarray
    # Samples by places by `KINDS`: the share of the phasors that such a source explains.
    fit: np.ndarray
    # Samples by links by their two places, and each link's entry in the grid's Â. Spare links weigh nothing.
    links: np.ndarray
    weights: np.ndarray

    def __getitem__(self, samples: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[samples] for field in fields(self)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def row_buses(grid: Grid) -> np.ndarray:
    """The bus of each row of `candidate_responses`."""
    return np.concatenate([np.tile(np.arange(len(grid.buses)), 2), np.tile(terminal_buses(grid), 2)])


def source_sizes(grid: Grid) -> np.ndarray:
    """Buses by the machines' rating, the load and the inverters' output, in per unit."""
    dynamics, buses = grid.require_dynamics(), np.arange(len(grid.buses))
    inverters = np.isin(buses, dynamics.inverter_buses) * (abs(grid.generation) + 0.01)
    return np.column_stack([np.bincount(dynamics.machine_bus, dynamics.rating, len(buses)), abs(grid.load), inverters])


class Responses:
    """A grid's answer at some meters, at the frequency of `units`. `rows` are those of `candidate_responses`."""

    def __init__(
        self, grid: Grid, units: UnitResponse, rows: np.ndarray, load_exponents: np.ndarray = USUAL_LOAD_EXPONENTS
    ) -> None:
        buses, dynamics = len(grid.buses), grid.require_dynamics()
        meters = sparse.vstack([sparse.eye_array(2 * buses), terminal_jacobian(grid)], format="csr")[rows]
        solved = splu(balance_matrix(grid, units, load_exponents)).solve(meters.T.toarray() + 0j, "T")
        # Buses by P and Q by meters.
        self.planes = solved.reshape(2, buses, -1).swapaxes(0, 1).astype(np.complex64)
        # Buses by `KINDS` by P and Q, of length one, or zero where there is no machine. The largest counts most.
        inputs = np.kron(np.eye(2), np.ones((dynamics.machines, 1))) * np.tile(dynamics.rating, 2)[:, None]
        machines = (units.to_inputs @ inputs).reshape(2, buses, 2).transpose(1, 2, 0)
        self.directions = unit(np.hstack([machines, np.broadcast_to([1, 0], (buses, 1, 2))])).astype(np.complex64)


def shortlist(
    grid: Grid, present: Grid, s: complex, rows: np.ndarray, phasors: np.ndarray, noise: np.ndarray
) -> Shortlists:
    """`phasors` are samples by `rows`, in per unit. `noise` is each row's, as a share of a sample's length.

    `present` is the grid at the day's operating point.
    """
    model, sizes, count = Responses(present, unit_response(present, s), rows), source_sizes(grid), len(grid.buses)
    exists = np.column_stack([sizes[:, [0, 0]], sizes[:, 1:].sum(axis=1)]) > 0
    quantity, bus = np.digitize(rows, [count, 2 * count]), row_buses(grid)[rows]
    sources = unit((model.directions @ model.planes)[exists])
    typical = np.sqrt(
        np.bincount(quantity, (abs(sources) ** 2).mean(axis=0))[quantity] / np.bincount(quantity)[quantity]
    )
    typical = (typical + _TINY).astype(np.float32)
    sources, planes, scaled = unit(sources / typical), model.planes / typical, unit(phasors / typical)
    noise = noise / typical / np.median(np.linalg.norm(unit(phasors) / typical, axis=1))

    shared = sources.T @ sources.conj() / len(sources)
    # Angles may be given against a reference bus, so whatever all of them share is no evidence.
    always = shared + np.outer(quantity == 0, quantity == 0) + np.diag(_NOISE_WEIGHT * noise**2)
    delays = s.imag**2 * shared * (bus[:, None] == bus)
    fits = [
        _Fit(
            always + np.diag(doubt.floor / len(rows) + doubt.gain * shared.diagonal()) + doubt.delay * delays,
            planes,
            scaled,
        )
        for doubt in DOUBTS
    ]
    first, second = np.sum([fit.standing for fit in fits], axis=0)
    leading = np.argsort(-first, axis=1)[:, :FIRST_BUSES]
    np.put_along_axis(second, leading, -np.inf, axis=1)
    buses = np.hstack([leading, np.argsort(-second, axis=1)[:, :SECOND_BUSES]])[:, :count]

    described = [fit.at(buses, model.directions, exists) for fit in fits]
    relative = np.log1p(4 * sizes / (sizes.sum(axis=0) / ((sizes > 0).sum(axis=0) + _TINY) + _TINY))
    always_known = np.column_stack([relative, sizes > 0, np.isin(np.arange(count), bus)])[buses]
    tuning = np.broadcast_to([np.log(s.imag / 4), np.log(len(rows) / 100)], (*buses.shape, 2))
    local = np.take_along_axis(_at_meters(grid, rows, phasors, scaled), buses[..., None], axis=1)
    features = np.concatenate([*(found for found, _ in described), always_known, tuning, local], 2, dtype=np.float16)
    return Shortlists(buses, features, described[1][1], *_links(grid, buses))


class _Fit:
    """Least squares at every bus under one covariance of errors, and again on what the best bus leaves."""

    def __init__(self, covariance: np.ndarray, planes: np.ndarray, phasors: np.ndarray) -> None:
        root = linalg.cholesky(covariance, lower=True, check_finite=False).astype(np.complex64)

        def whiten(vectors: np.ndarray) -> np.ndarray:
            flat = vectors.reshape(-1, len(root)).T
            return linalg.solve_triangular(root, flat, lower=True, check_finite=False).T.reshape(vectors.shape)

        white, measured = whiten(planes), unit(whiten(phasors))
        gram = np.vecdot(white[:, :, None], white[:, None]).conj()
        size = np.trace(gram, axis1=1, axis2=2).real + _TINY
        self._reach = np.log(size / np.median(size)) / 4
        # The ridge keeps a plane that the meters see only edge-on from fitting noise.
        self._roots = np.linalg.cholesky(gram + 1e-4 * size[:, None, None] * np.eye(2, dtype=np.float32))
        axes = np.linalg.inv(self._roots) @ white

        def project(vectors: np.ndarray) -> np.ndarray:
            return (vectors @ axes.reshape(-1, len(root)).conj().T).reshape(len(vectors), -1, 2)

        # Samples by buses by 2: the phasors, the best fit to them, and what that leaves, in each bus's plane.
        self._first = project(measured)
        first = _power(self._first)
        best = np.arange(len(first)), first.argmax(axis=1)
        fitted = unit((self._first[best][:, None] @ axes[best[1]])[:, 0])
        left = measured - np.vecdot(fitted, measured)[:, None] * fitted
        self._misfit = np.linalg.norm(left, axis=1)[:, None, None] ** 2 + 1e-5
        self._best, self._second = project(fitted), project(unit(left))
        second = _power(self._second) + abs(np.vecdot(self._best, self._second)) ** 2 / (1.02 - _power(self._best))
        self._in_plane = first, second
        self.standing = [one / (one.max(axis=1, keepdims=True) + _TINY) for one in self._in_plane]

    def at(self, buses: np.ndarray, directions: np.ndarray, exists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features of these buses (samples by places), and each kind's fit there."""
        picked = np.arange(len(buses))[:, None], buses
        turned = (unit(directions @ self._roots) * exists[..., None]).conj()[buses]
        first, best, second = (
            abs(turned[..., 0] * one[picked][..., :1] + turned[..., 1] * one[picked][..., 1:]) ** 2
            for one in (self._first, self._best, self._second)
        )
        in_plane = [one[picked][..., None] for one in self._in_plane]
        fit, beside = np.dstack([first, in_plane[0]]), np.dstack([second / (1.02 - best), in_plane[1]])
        # Neighbours' misfits differ by a few percent, so the region around the least is magnified.
        excess = (fit.max(axis=(1, 2), keepdims=True) - fit) / self._misfit
        overall = np.log(self._misfit) / 2, beside.max(axis=(1, 2), keepdims=True)
        features = [
            np.log(excess + 0.003) / 2,
            beside,
            np.log(overall[1] - beside + 0.003) / 2 + 1,
            _power(self._best[picked])[..., None],
            self._reach[buses, None],
            *(np.broadcast_to(one, in_plane[0].shape) for one in overall),
        ]
        return np.dstack(features), first


def _at_meters(grid: Grid, rows: np.ndarray, phasors: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    """Samples by buses by 3: the swing, the energy that leaves, and that which metered lines bring."""
    count, bus = len(grid.buses), row_buses(grid)[rows]
    reactive, terminal = np.divmod(rows - 2 * count, 2 * len(grid.circuits))
    # P pairs with its bus's angle, and Q with its voltage.
    paired = np.searchsorted(rows, bus + count * reactive).clip(max=len(rows) - 1)
    is_flow = (reactive >= 0) & (rows[paired] == bus + count * reactive)
    energy = (phasors * phasors[:, paired].conj()).imag * is_flow
    energy /= abs(energy).max(axis=1, keepdims=True) + _TINY
    at_bus = sparse.eye_array(count, format="csr", dtype=np.float32)
    far_bus = grid.branch_ends[:, ::-1].T.ravel()[terminal]
    return np.dstack(
        [3 * np.sqrt(abs(scaled) ** 2 @ at_bus[bus]), 2 * energy @ at_bus[bus], 2 * energy @ at_bus[far_bus]]
    )


def _links(grid: Grid, buses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    links, weights = normalized_links(grid.branch_ends, len(grid.buses))
    place = np.full((len(buses), len(grid.buses)), -1, np.int8)
    np.put_along_axis(place, buses, np.arange(buses.shape[1]), axis=1)
    ends = place[:, links.T]
    # Those between the best fits come first, should there be too many.
    lateness = np.maximum(*ends.view(np.uint8).transpose(2, 0, 1))
    kept = np.argsort(lateness, axis=1, kind="stable")[:, : _LINKS_PER_BUS * buses.shape[1]]
    ends = np.take_along_axis(ends, kept[..., None], axis=1)
    return ends.clip(min=0), weights[kept] * (ends >= 0).all(axis=2)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each of length one along the last axis, or zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30)


def _power(pairs: np.ndarray) -> np.ndarray:
    squares = abs(pairs) ** 2
    return squares[..., 0] + squares[..., 1]
