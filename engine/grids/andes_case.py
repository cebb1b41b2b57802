"""Opens a case in ANDES: quietly, with its generated code in our cache, and with constant-power loads."""

import io
import logging
import re
import runpy
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import andes
import numpy as np
from andes.io import matpower, xlsx

from engine.errors import InputError
from engine.grids.case import Case, cache_folder
from engine.grids.controls import OWN_MODELS
from engine.grids.grid import check_size
from engine.grids.psse_dyr import Dyr, read_dyr
from engine.grids.psse_raw import ISOLATED_BUS, read_raw

logging.getLogger("andes").addHandler(logging.NullHandler())
logging.getLogger("andes").propagate = False

BUILT_IN_FILES = {
    "kundur": ("kundur/kundur.raw", "kundur/kundur_full.dyr"),
    "ieee14": ("ieee14/ieee14.raw", "ieee14/ieee14.dyr"),
    "ieee39": ("ieee39/ieee39_full.xlsx",),
    "npcc": ("npcc/npcc.raw", "npcc/npcc_full.dyr"),
    "wecc179": ("wecc/wecc.raw", "wecc/wecc_gencls.dyr"),
}


@dataclass
class OpenCase:
    # An `andes.System` that is not set up yet, so that devices can still be added.
    system: Any
    # For each branch, where the file names it.
    circuits: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dyr: Dyr | None = None


def open_case(case: Case) -> OpenCase:
    opened = OpenCase(_empty_system())
    if case.format == "built-in":
        paths = [Path(andes.get_case(name)) for name in BUILT_IN_FILES[case.network]]
        if paths[0].suffix == ".xlsx":
            xlsx.read(opened.system, paths[0])
            opened.system.Toggle.u.v = [0] * opened.system.Toggle.n
            return opened
        case = Case(case.name, "psse", *(path.read_text(encoding="utf-8") for path in paths))

    system, raw = opened.system, None
    try:
        if case.format == "psse":
            raw = read_raw(case.name, case.network)
            opened.circuits, opened.warnings = raw.circuits, raw.warnings
            system.config.mva, system.config.freq = raw.base_mva, raw.frequency_hz
            _add_devices(system, raw.devices)
        else:
            opened.warnings = _read_matpower(system, case.network)
    except InputError:
        raise
    except Exception as error:  # ANDES fails with whatever a malformed line happens to raise.
        kind = "PSS/E RAW" if case.format == "psse" else "MATPOWER"
        raise InputError(f"{case.name}: not a readable {kind} case ({explain(error)})") from error
    check_size(case.name, system.Bus.n, int(sum(system.Line.u.v)))
    # ANDES takes every branch and shunt to be on 100 MVA, whatever the case's base.
    for model in (system.Line, system.Shunt):
        model.Sn.v = [system.config.mva] * model.n
    isolated = _switch_off_isolated(system)
    if raw and case.machines:
        opened.dyr = read_dyr(case.machines, raw, isolated)
        _add_devices(system, opened.dyr.devices)
    return opened


def explain(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:160]


def set_up(system: Any) -> bool:
    """Make an opened system ready to be solved. False if a record refers to something that is not there."""
    _load_equations(system)
    ready = system.setup()
    # Setting up adds the measuring devices that stabilizers and plant controls need.
    _load_equations(system)
    for model in system.models.values():
        # A control that starts beyond a limit has the limit moved, as ANDES does by itself only for upper ones.
        model.config.adjust_lower = 1
        # ANDES leaves every device at 60 Hz, whatever the case's frequency.
        if model.n and "fn" in model.params:
            model.fn.v[:] = system.config.freq
    return ready


def _load_equations(system: Any) -> None:
    """ANDES would generate code for all of its hundred models, which takes ten times as long as for those in use."""
    folder = cache_folder() / f"andes-{andes.__version__}"
    modules = {}
    for name, model in system.models.items():
        if model.n and not model.calls.md5:
            path = folder / f"{name}-{model.get_md5()}.py"
            if not path.is_file():
                # Another process must never find half a file.
                folder.mkdir(exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    type(model)(system=None, config=None).prepare(quick=True, pycode_path=scratch)
                    Path(scratch, f"{name}.py").replace(path)
            modules[name] = SimpleNamespace(**runpy.run_path(str(path)))
    system.codegen._expand_pycode(SimpleNamespace(**modules))


def _empty_system() -> Any:
    system = andes.System(no_undill=True, default_config=True, no_output=True)
    system.PQ.config.update(pq2z=0, p2p=1.0, q2q=1.0, p2z=0.0, q2z=0.0)
    system.TDS.config.no_tqdm = 1
    return system


def _add_devices(system: Any, devices: list[tuple[str, dict[str, Any]]]) -> None:
    for name in dict.fromkeys(model for model, _ in devices if model in OWN_MODELS):
        own = OWN_MODELS[name](system=system, config=system._config_object)
        system.__dict__[name] = system.models[name] = system.groups[own.group].models[name] = own
    for name, parameters in devices:
        # A record may hold values that its model has no use for.
        known = system.models[name].params
        system.add(name, {key: value for key, value in parameters.items() if key in known})


def _switch_off_isolated(system: Any) -> set[int]:
    """Nothing generates or draws power at a bus that no branch in service reaches. Gives those buses."""
    line = system.Line
    reached = {bus for *ends, live in zip(line.bus1.v, line.bus2.v, line.u.v, strict=True) if live for bus in ends}
    for model in (system.PV, system.Slack, system.PQ, system.Shunt):
        model.u.v = [status * (bus in reached) for bus, status in zip(model.bus.v, model.u.v, strict=True)]
    return set(system.Bus.idx.v) - reached


def _read_matpower(system: Any, text: str) -> list[str]:
    """Gives the warnings."""
    case = matpower.m2mpc(io.StringIO(text))
    bus, branch = case["bus"], case["branch"]
    ratio, status = branch[:, 8], branch[:, 10]
    # A ratio of zero stands for one, and ANDES would drop such a branch's phase shift.
    ratio[ratio == 0] = 1
    status[np.isin(branch[:, :2], bus[bus[:, 1] == ISOLATED_BUS, 0]).any(axis=1)] = 0
    table = re.search(r"mpc\.dcline\s*=\s*\[(.*?)\]", re.sub("%.*", "", text), re.DOTALL)
    rows = [row.replace(",", " ").split() for row in re.split(r"[;\n]", table[1] if table else "") if row.strip()]
    dc_lines = [values for values in np.array(rows, float) if values[2]]
    for first, second, _, sent_mw, _, first_mvar, second_mvar, *rest in dc_lines:
        fixed_loss_mw, loss_share = rest[8:10]
        bus[bus[:, 0] == first, 2:4] += sent_mw, -first_mvar
        bus[bus[:, 0] == second, 2:4] -= sent_mw * (1 - loss_share) - fixed_loss_mw, second_mvar
    matpower.mpc2system(case, system)
    return ["its DC lines are taken as constant power at their ends"] if dc_lines else []
