"""Opens a case in ANDES: quietly, with its generated code in our cache, and with constant-power loads."""

import io
import logging
import runpy
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import andes
import yaml
from andes.io import matpower, psse, xlsx

from engine.errors import InputError
from engine.grids.case import Case, cache_folder
from engine.grids.grid import check_size
from engine.grids.psse_dyr import usable_dyr
from engine.grids.psse_raw import restate_raw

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
    circuits: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def open_case(case: Case) -> OpenCase:
    opened = OpenCase(_empty_system())
    if case.format == "built-in":
        paths = [Path(andes.get_case(name)) for name in BUILT_IN_FILES[case.network]]
        if paths[0].suffix == ".xlsx":
            xlsx.read(opened.system, paths[0])
            opened.system.Toggle.u.v = [0] * opened.system.Toggle.n
            return opened
        case = Case(case.name, "psse", *(path.read_text(encoding="utf-8") for path in paths))

    try:
        if case.format == "psse":
            raw = restate_raw(case.name, case.network)
            opened.circuits, opened.warnings = raw.circuits, raw.warnings
            psse.read(opened.system, io.StringIO(raw.text))
        else:
            matpower.read(opened.system, io.StringIO(case.network))
    except InputError:
        raise
    except Exception as error:  # ANDES's readers fail with whatever a malformed line happens to raise.
        kind = "PSS/E RAW" if case.format == "psse" else "MATPOWER"
        raise InputError(f"{case.name}: not a readable {kind} case ({explain(error)})") from error
    check_size(case.name, opened.system.Bus.n, int(sum(opened.system.Line.u.v)))
    _put_on_system_base(opened.system, case)
    if case.machines:
        _add_machines(opened, case)
    return opened


def explain(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:160]


def set_up(system: Any) -> bool:
    """Make an opened system ready to be solved. False if a record refers to something that is not there."""
    _load_equations(system)
    ready = system.setup()
    # Setting up adds the measuring devices that stabilizers and plant controls need.
    _load_equations(system)
    # ANDES leaves every device at 60 Hz, whatever the case's frequency. In a RAW file, zero stands for the usual one.
    system.config.freq = system.config.freq or 60.0
    for model in system.models.values():
        if model.n and "fn" in model.params:
            model.fn.v[:] = system.config.freq
    return ready


def _load_equations(system: Any) -> None:
    """ANDES would generate code for all of its hundred models, which takes ten times as long as for those in use."""
    folder = cache_folder() / f"andes-{andes.__version__}"
    modules = {}
    for name, model in system.models.items():
        if model.n and not model.calls.md5:
            path = folder / f"{name}.py"
            if not path.is_file():
                # Another process must never find half a file.
                folder.mkdir(exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    type(model)(system=None, config=None).prepare(quick=True, pycode_path=scratch)
                    Path(scratch, path.name).replace(path)
            modules[name] = SimpleNamespace(**runpy.run_path(str(path)))
    system.codegen._expand_pycode(SimpleNamespace(**modules))


def _empty_system() -> Any:
    system = andes.System(no_undill=True, default_config=True, no_output=True)
    system.PQ.config.update(pq2z=0, p2p=1.0, q2q=1.0, p2z=0.0, q2z=0.0)
    system.TDS.config.no_tqdm = 1
    return system


def _put_on_system_base(system: Any, case: Case) -> None:
    """Whatever the case's base, ANDES's readers put every branch and shunt on 100 MVA, bar PSS/E's transformers."""
    base_mva, line = system.config.mva, system.Line
    has_own_base = [case.format == "psse" and is_transformer for is_transformer in line.trans.v]
    line.Sn.v = [own if kept else base_mva for own, kept in zip(line.Sn.v, has_own_base, strict=True)]
    system.Shunt.Sn.v = [base_mva] * system.Shunt.n


def _add_machines(opened: OpenCase, case: Case) -> None:
    system = opened.system
    formats = yaml.load(Path(psse.__file__).with_name("psse-dyr.yaml").read_bytes(), yaml.CSafeLoader)
    groups = {model: system.models[entry["destination"]].group for model, entry in formats.items()}
    generators = {
        (str(bus), str(identifier))
        for model in (system.PV, system.Slack)
        for bus, identifier, in_service in zip(model.bus.v, model.subidx.v, model.u.v, strict=True)
        if in_service
    }
    records, warnings = usable_dyr(case.machines, groups, generators)
    try:
        if records and not psse.read_add(system, io.StringIO(records)):
            raise ValueError("a record refers to a device that is not there")
        _keep_stabilizer_filters(system.IEEEST)
    except Exception as error:  # As above. The network is still of use.
        opened.system = open_case(Case(case.name, case.format, case.network)).system
        warnings = [f"the DYR file could not be read ({explain(error)})"]
    opened.warnings += warnings


def _keep_stabilizer_filters(stabilizers: Any) -> None:
    """An IEEEST filter is one numerator over two denominators, and ANDES drops the numerator when A4 is zero.

    That turns a stabilizer's phase lead into a lag. The denominators commute, so they are swapped.
    """
    a1, a2, a3, a4 = (getattr(stabilizers, f"A{index}").v for index in (1, 2, 3, 4))
    for unit in range(stabilizers.n):
        if not a4[unit] and (a2[unit] or not a3[unit]):
            a1[unit], a2[unit], a3[unit], a4[unit] = a3[unit], a4[unit], a1[unit], a2[unit]
        a4[unit] = a4[unit] or 1e-4 * a3[unit]
