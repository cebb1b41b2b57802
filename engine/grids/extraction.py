"""Reads a grid, its power flow and its linearized generating units out of ANDES."""

from collections import Counter
from dataclasses import replace
from itertools import compress, product, zip_longest
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from engine.errors import InputError
from engine.grids.andes_case import OpenCase, explain, open_case, set_up
from engine.grids.case import Case
from engine.grids.controls.blocks import Diagram
from engine.grids.grid import Dynamics, Grid, UnitCounts
from engine.grids.psse_dyr import Dyr

# The most by which an equation may be off, in per unit, for a unit to count as starting in a steady state.
STEADY_RESIDUAL = 1e-4


def extract_grid(case: Case) -> Grid:
    """Whatever goes wrong with the dynamic models, the network is kept."""
    try:
        return grid_of(case.name, open_case(case))
    except Exception as error:  # ANDES fails with whatever a model's equations happen to raise.
        # A full disk or memory says nothing of the case, and what is returned here is cached.
        if not case.machines or isinstance(error, OSError | MemoryError):
            raise
        grid = extract_grid(replace(case, machines=""))
        return replace(grid, warnings=(*grid.warnings, f"the DYR file could not be used ({explain(error)})"))


def grid_of(name: str, opened: OpenCase) -> Grid:
    """Solve an opened case and linearize it, as far as that is possible."""
    system, dyr = opened.system, opened.dyr
    try:
        ready = set_up(system)
    except (KeyError, IndexError, ValueError, TypeError) as error:
        raise InputError(f"{name}: its records do not fit together ({explain(error)})") from error
    if not ready:
        raise InputError(f"{name}: a record refers to a bus or device that the case does not have")
    has_swing_bus, problem = any(system.Slack.u.v), ""
    with np.errstate(all="ignore"):
        grid = _network(name, opened, solved=bool(has_swing_bus and system.PFlow.run()))
        if not grid.solved:
            cause = "does not converge" if has_swing_bus else "has no swing bus"
            problem = f"the power flow {cause}, so only the grid's topology is used"
        elif system.SynGen.n:
            try:
                _start_units(system, dyr)
                counts = dyr.counts() if dyr else UnitCounts(exact=system.SynGen.n)
                grid = replace(grid, dynamics=_linearize(system, grid), units=counts)
            except (np.linalg.LinAlgError, ValueError) as error:
                problem = f"the machine models cannot be initialized at this power flow ({explain(error)})"
        elif dyr:
            problem = "the DYR file gives no synchronous machine that can be used"
    warnings = (*grid.warnings, *(dyr.warnings() if dyr else ()), *filter(None, [problem]))
    return replace(grid, warnings=warnings)


def _start_units(system: Any, dyr: Dyr | None) -> None:
    """Put every unit in its steady state, and note those that ANDES cannot, of which it only writes a log."""
    system.TDS.init()
    if dyr is None:
        return
    residuals = {"x": system.dae.f, "y": system.dae.g}
    for model in system.models.values():
        if not model.n or model.idx.v[0] not in dyr.unit_of:
            continue
        unsteady = np.zeros(model.n, bool)
        for variable in (*model.states.values(), *model.algebs.values()):
            unsteady |= ~(abs(residuals[variable.v_code][variable.a]) < STEADY_RESIDUAL)
        widened = model.starts_beyond_limits() if isinstance(model, Diagram) else _moved_limits(model)
        for found, departure in ((unsteady, "does not start in a steady state"), (widened, "starts beyond a limit")):
            for idx in compress(model.idx.v, found):
                dyr.departures[f"{idx.split()[0]} {departure}"].append(dyr.unit_of[idx])


def _moved_limits(model: Any) -> np.ndarray:
    """For each device, whether ANDES moved a limit to where its signal starts, by more than a rounding error."""
    moved = np.zeros(model.n, bool)
    for limiter, side in product(model.discrete.values(), ("lower", "upper")):
        limit: Any = getattr(limiter, side, None)
        # ANDES starts an inverter's voltage order at zero, below any VMIN, as a deviation.
        if hasattr(limit, "vin") and (model.group, limit.name) != ("RenExciter", "VMIN"):
            moved |= ~np.isclose(limit.v, limit.vin * limit.pu_coeff)
    return moved


def _machine_values(system: Any, name: str, attribute: str = "v") -> np.ndarray:
    """A parameter or variable of every synchronous machine, in the order that `Dynamics` uses."""
    models = [model for model in system.SynGen.models.values() if model.n]
    return np.concatenate([getattr(getattr(model, name), attribute) for model in models])


def _positions(system: Any, buses: Any) -> np.ndarray:
    return np.array(system.Bus.idx2uid(list(buses)), int)


def _network(name: str, opened: OpenCase, solved: bool) -> Grid:
    system = opened.system
    bus, line = system.Bus, system.Line

    def by_bus(model: Any, real: Any, imaginary: Any) -> np.ndarray:
        total = np.zeros(bus.n, complex)
        np.add.at(total, _positions(system, model.bus.v), model.u.v * (real.v + 1j * imaginary.v))
        return total

    numbers = tuple(map(str, bus.idx.v))
    ends = np.column_stack([_positions(system, line.bus1.v), _positions(system, line.bus2.v)])
    seen: Counter[tuple[int, int]] = Counter()
    circuits = []
    for (first, second), named in zip_longest(ends, opened.circuits):
        seen[first, second] += 1
        circuits.append(named or str(seen[first, second]))

    live = line.u.v > 0
    connected = np.isin(np.arange(bus.n), ends[live])
    voltage = bus.v.v * np.exp(1j * bus.a.v) if solved else bus.v0.v * np.exp(1j * bus.a0.v)
    generators = [model for model in (system.PV, system.Slack) if model.n]
    generation = np.zeros(bus.n, complex)
    for model in generators:
        generation += by_bus(model, model.p, model.q) if solved else by_bus(model, model.p0, model.q0)
    units = [unit for model in generators for unit, on in zip(model.bus.v, model.u.v, strict=True) if on]
    return Grid(
        name=name,
        buses=numbers,
        bus_names=tuple(str(text).strip() for text in bus.name.v),
        base_kv=np.array(bus.Vn.v, float),
        voltage=np.where(connected, voltage, 1),
        load=by_bus(system.PQ, system.PQ.p0, system.PQ.q0),
        generation=generation,
        shunt=by_bus(system.Shunt, system.Shunt.g, system.Shunt.b),
        generator_buses=np.unique(_positions(system, units)),
        branch_ends=ends[live],
        circuits=tuple(circuit for circuit, on in zip(circuits, live, strict=True) if on),
        impedance=(line.r.v + 1j * line.x.v + 1e-8 * (1 + 1j))[live],  # ANDES's guard against a zero impedance
        charging=(line.g.v + line.g1.v + line.g2.v + 1j * (line.b.v + line.b1.v + line.b2.v))[live],
        tap=(line.tap.v * np.exp(1j * line.phi.v))[live],
        base_mva=float(system.config.mva),
        frequency_hz=float(system.config.freq),
        solved=solved,
        warnings=tuple(opened.warnings),
    )


def _linearize(system: Any, grid: Grid) -> Dynamics:
    system.j_update(system.exist.pflow_tds)
    dae, buses = system.dae, len(grid.buses)
    blocks = [[dae.fx, dae.fy], [dae.gx, dae.gy]]
    whole = sparse.block_array([[_to_scipy(block) for block in row] for row in blocks], format="csr")

    def addresses(variable: str) -> np.ndarray:
        return _machine_values(system, variable, "a").astype(int)

    states = np.arange(dae.n)
    terminals = dae.n + np.concatenate([system.Bus.a.a, system.Bus.v.a])
    # Generators without a dynamic model would hold their voltage exactly; they inject constant power instead.
    static = [dae.n + item.a[model.u.v > 0] for model in (system.PV, system.Slack) for item in model.algebs.values()]
    kept = np.concatenate([states, terminals])
    internal = np.setdiff1d(np.arange(whole.shape[0]), np.concatenate([kept, *static]))
    # An input adds to the equation that defines a machine's torque or field voltage.
    driven = dae.n + np.concatenate([addresses("tm"), addresses("vf")])
    inputs = sparse.eye_array(whole.shape[0], format="csc")[:, driven]
    outer = sparse.hstack([whole[:, kept], inputs], format="csr")

    # Where bus equations meet bus voltages stand the network and the loads, which are modelled apart.
    direct = outer[kept].tocoo()
    direct.data[(direct.row >= dae.n) & (direct.col >= dae.n)] = 0
    reduced = (
        direct - whole[kept][:, internal] @ _invert_blocks(whole[internal][:, internal]) @ outer[internal]
    ).tocoo()
    # ANDES counts power as drawn from a bus, and voltage as it is, not its logarithm.
    row_scale = np.concatenate([np.ones(dae.n), -np.ones(2 * buses)])
    column_scale = np.concatenate([np.ones(dae.n + buses), abs(grid.voltage), np.ones(len(driven))])
    entries = reduced.data * row_scale[reduced.row] * column_scale[reduced.col]
    if not np.isfinite(entries).all():
        raise ValueError("a parameter gives a value that is not finite")

    rating = _machine_values(system, "Sn") / grid.base_mva
    inverters = [bus for model in system.RenGen.models.values() for bus in model.bus.v]
    return Dynamics(
        time_constants=np.array(dae.Tf, float),
        rows=reduced.row,
        columns=reduced.col,
        entries=entries,
        machine_bus=addresses("a") - system.Bus.a.a[0],
        speed_state=addresses("omega"),
        rating=rating,
        damping=_machine_values(system, "D") / rating,
        inverter_buses=np.unique(_positions(system, inverters)),
    )


def _to_scipy(matrix: Any) -> sparse.coo_array:
    values, rows, columns = (np.array(part).ravel() for part in (matrix.V, matrix.I, matrix.J))
    return sparse.coo_array((values, (rows.astype(int), columns.astype(int))), shape=matrix.size)


def _invert_blocks(matrix: sparse.csr_array) -> sparse.csr_array:
    """The inverse of a matrix that falls apart into small blocks, one for each unit."""
    _, labels = connected_components(matrix != 0, directed=False)
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)[labels]
    inverse = sparse.csr_array(matrix.shape)
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        places = np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel()
        blocks = np.linalg.inv(matrix[places].reshape(-1, size, size))
        inverse += sparse.csr_array((blocks.ravel(), places), shape=matrix.shape)
    return inverse
