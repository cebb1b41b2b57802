"""Each model's record, in the order that PowerSystems.jl, InterPSS or OpenIPSL give, and its response."""

from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from engine.grids.andes_case import open_case
from engine.grids.case import Case
from engine.grids.dyr_models import MODELS
from engine.grids.extraction import _to_scipy, grid_of
from engine.grids.psse_raw import read_raw

RAW = (Path(find_spec("andes").origin).parent / "cases/npcc/npcc.raw").read_text()
RATING_MVA, S = 2500, 4j

ROUND = "Td10=8 Td20=.03 Tq10=.4 Tq20=.05 H=6.5 D=.2 xd=1.8 xq=1.7 xd1=.3 xq1=.55 xd2=.25 xl=.06 S10=.04 S12=.31"
SALIENT = "Td10=8 Td20=.03 Tq20=.05 H=6.5 D=.2 xd=1.8 xq=1.1 xd1=.3 xd2=.25 xl=.06 S10=.04 S12=.31"
TYPE_J = ROUND.replace("xl=", "xq2=.25 xl=") + " Kis=.07"
SAT = "E1=1.1 SE1=.07 E2=3.3 SE2=.37"
DC = "TR=.02 KA=46 TA=.06 TB=.9 TC=.3 VRMAX=9 VRMIN=-8 KE=.8 TE=.46"
AC = "KC=.21 KD=.38 KE=1.05"
RECORDS = {
    "GENCLS": "H=6.5 D=.2",
    **dict.fromkeys(("GENROU", "GENROE"), ROUND),
    **dict.fromkeys(("GENSAL", "GENSAE"), SALIENT),
    **dict.fromkeys(("GENTPJ", "GENTPJ1", "GENTPJU1"), TYPE_J),
    **dict.fromkeys(("ESDC1A", "ESDC2A"), f"{DC} KF=.1 TF1=1.2 Switch=0 {SAT}"),
    **dict.fromkeys(("EXDC2", "IEEEX1"), f"{DC} KF1=.1 TF1=1.2 Switch=0 {SAT}"),
    "IEEET1": f"TR=.02 KA=46 TA=.06 VRMAX=9 VRMIN=-8 KE=.8 TE=.46 KF=.1 TF=1.2 Switch=0 {SAT}",
    "IEEET3": "TR=.02 KA=120 TA=.15 VRMAX=3.2 VRMIN=-3.1 TE=.5 KF=.03 TF=.53 KP=2.19 KI=1.86 VBMAX=8.2 KE=1.05",
    "EXAC1": f"TR=.02 TB=.9 TC=.3 KA=400 TA=.04 VRMAX=14 VRMIN=-13 TE=.8 KF=.03 TF=1.2 {AC} {SAT}",
    "EXAC2": "TR=.02 TB=.9 TC=.3 KA=400 TA=.04 VAMAX=18 VAMIN=-17 KB=25 VRMAX=105 VRMIN=-95 TE=.6 KL=4 KH=.7 KF=.03 "
    f"TF=1.2 {AC} VLR=19 {SAT}",
    "EXAC4": "TR=.02 VIMAX=1.1 VIMIN=-1.2 TC=.3 TB=.9 KA=200 TA=.04 VRMAX=7 VRMIN=-6 KC=.05",
    "ESAC1A": f"TR=.02 TB=.9 TC=.3 KA=400 TA=.04 VAMAX=14 VAMIN=-13 TE=.8 KF=.03 TF=1.2 {AC} {SAT} VRMAX=9 VRMIN=-8",
    "ESAC6A": "TR=.02 KA=536 TA=.086 TK=.18 TB=9 TC=3 VAMAX=75 VAMIN=-74 VRMAX=44 VRMIN=-36 TE=1.3 VFELIM=.5 KH=2 "
    f"VHMAX=60 TH=.08 TJ=.025 {AC} {SAT}",
    "AC8B": "TR=.02 KPR=20 KIR=30 KDR=4 TDR=.05 VPIDMAX=99 VPIDMIN=-98 KA=2 TA=.06 VRMAX=15 VRMIN=-14 "
    f"{AC} TE=.5 VFEMAX=97 VEMIN=.01 {SAT}",
    "SEXS": "TATB=.1 TB=10 K=100 TE=.05 EMIN=-4 EMAX=5",
    "SCRX": "TATB=.1 TB=10 K=100 TE=.05 EMIN=-4 EMAX=5 CSWITCH=0 RCRFD=9",
    "EXST1": "TR=.02 VIMAX=1.1 VIMIN=-1.2 TC=.3 TB=.9 KA=200 TA=.04 VRMAX=7 VRMIN=0 KC=.05 KF=.01 TF=1.3",
    "ESST1A": "UEL=1 VOS=2 TR=.02 VIMAX=1.1 VIMIN=-1.2 TC=.3 TB=.9 TC1=.5 TB1=.4 KA=200 TA=.04 VAMAX=14 VAMIN=-13 "
    "VRMAX=7 VRMIN=-6 KC=.05 KF=.01 TF=1.3 KLR=4.5 ILR=4.4",
    "ESST3A": "TR=.02 VIMAX=.2 VIMIN=-.21 KM=8 TC=1.1 TB=10 KA=200 TA=.03 VRMAX=12 VRMIN=-11 KG=.9 KP=6.1 KI=.3 "
    "VBMAX=9 KC=.15 XL=.08 VGMAX=5.8 THETAP=20 TM=.4 VMMAX=1 VMMIN=0",
    "ESST4B": "TR=.02 KPR=10.7 KIR=9 VRMAX=1.5 VRMIN=-.87 TA=.03 KPM=1.1 KIM=2 VMMAX=99 VMMIN=-98 KG=.2 KP=6.1 KI=.3 "
    "VBMAX=9.5 KC=.15 XL=.08 THETAP=20",
    "EXPIC1": "TR=.02 KA=3.1 TA1=1.2 VR1=1 VR2=-.87 TA2=.1 TA3=.3 TA4=.05 VRMAX=1.4 VRMIN=-.9 KF=.01 TF1=1.3 TF2=.2 "
    f"EFDMAX=7.4 EFDMIN=-1 KE=1.05 TE=.15 {SAT} KP=6.4 KI=.35 KC=.08",
    "TGOV1": "R=.05 T1=.4 VMAX=1.1 VMIN=-1 T2=2 T3=7 Dt=.3",
    "GAST": "R=.05 T1=.4 T2=.1 T3=3 AT=1.2 KT=2 VMAX=1.1 VMIN=-1 Dt=.3",
    "HYGOV": "R=.05 r=.4 Tr=6 Tf=.06 Tg=.5 VELM=.17 GMAX=1 GMIN=0 Tw=1.3 At=1.2 Dturb=.3 qNL=.08",
    "IEESGO": "T1=.1 T2=.2 T3=.3 T4=.25 T5=7 T6=.4 K1=20 K2=.7 K3=.5 PMAX=1.1 PMIN=-1",
    "IEEEG1": "JBUS=0 JID=0 K=20 T1=.2 T2=.05 T3=.15 UO=.11 UC=-.12 PMAX=1.1 PMIN=-1 T4=.3 K1=.22 K2=0 T5=7 K3=.28 "
    "K4=0 T6=.5 K5=.32 K6=0 T7=.6 K7=.18 K8=0",
    "GGOV1": "Rselect=-1 Flag=1 R=.04 Tpelec=1.1 maxerr=.05 minerr=-.06 Kpgov=10 Kigov=2 Kdgov=.3 Tdgov=.9 Vmax=1.2 "
    "Vmin=.15 Tact=.5 Kturb=1.5 Wfnl=.2 Tb=.1 Tc=.03 Teng=0 Tfload=3 Kpload=2.1 Kiload=.67 Ldref=1.3 Dm=.4 Ropen=.11 "
    "Rclose=-.12 Kimw=0 Aset=.01 Ka=11 Ta=.13 Trate=2000 db=0 Tsa=4 Tsb=5 Rup=99 Rdown=-98",
    "IEEEST": "MODE=1 busr=0 A1=.06 A2=.002 A3=.03 A4=.001 A5=.04 A6=.003 T1=.2 T2=.05 T3=.3 T4=.07 T5=9 T6=10 KS=12 "
    "LSMAX=.1 LSMIN=-.11 VCU=1.5 VCL=.5",
    "ST2CUT": "MODE=1 busr=0 MODE2=0 busr2=0 K1=12 K2=2 T1=.02 T2=.03 T3=9 T4=10 T5=.2 T6=.05 T7=.3 T8=.07 T9=.4 "
    "T10=.6 LSMAX=.1 LSMIN=-.11 VCU=.25 VCL=-.26",
    "IEEEVC": "rc=.01 xc=.08",
}
VALUES = {
    model: {name: float(value) for name, value in (pair.split("=") for pair in record.split())}
    for model, record in RECORDS.items()
}
NEEDS = {"SynGen": [], "PSS": ["GENROU", "SEXS"], "VoltComp": ["GENROU", "SEXS"]}


@pytest.fixture(scope="module")
def system():
    """One grid, in which every model has a unit to itself."""
    devices = read_raw("", RAW).devices
    units = [(one["bus"], one["subidx"]) for model, one in devices if model == "PV" and 0 < one["p0"] < 15]
    dyr = [
        f"{bus} '{name}' {identifier} {' '.join(map(str, VALUES[name].values()))} /"
        for model, (bus, identifier) in zip(RECORDS, units[: len(RECORDS)], strict=True)
        for name in (*NEEDS.get(MODELS[model].group, ["GENROU"]), model)
    ]
    lines = RAW.splitlines()
    first, last = (at for at, line in enumerate(lines) if "generator data" in line.lower())
    lines[first + 1 : last] = [
        ",".join([*(cells := line.split(","))[:8], str(RATING_MVA), *cells[9:]]) for line in lines[first + 1 : last]
    ]
    opened = open_case(Case("all", "psse", "\n".join(lines), "\n".join(dyr)))
    grid = grid_of("all", opened)
    assert grid.dynamics and not [said for said in grid.warnings if "start" in said or "left out" in said]
    return opened.system


def device(system, model):
    solver = system.models[MODELS[model].solved_as or model]
    return solver, next(at for at, idx in enumerate(solver.idx.v) if idx.split()[0] == model)


def test_every_supported_model_of_a_synchronous_unit_is_covered():
    assert set(RECORDS) == {name for name, model in MODELS.items() if not model.group.startswith("Ren")}


@pytest.mark.parametrize("model", RECORDS)
def test_each_value_lands_on_the_parameter_of_its_name(system, model):
    solver, at = device(system, model)
    unused = {"Kis", "JBUS", "JID", "busr", "busr2", "Switch"}
    for name, value in VALUES[model].items():
        if name == "H":
            assert solver.M.vin[at] == 2 * value
        elif name not in unused:
            assert solver.params[name].vin[at] == value, name
    if model.startswith("GENSA"):
        assert solver.xq1.vin[at] == VALUES[model]["xq"]


def test_every_value_of_an_inverters_record_has_a_parameter(system):
    for name, model in MODELS.items():
        if model.group.startswith("Ren"):
            assert set(model.names) - set(system.models[name].params) <= {"FROM", "TO", "CKT"}, name


def response(system, model, output, source):
    """From one of the machine's signals to one of the control's, with the machine held still."""
    (solver, at), dae = device(system, model), system.dae
    whole = np.block([[_to_scipy(block).toarray() for block in row] for row in ([dae.fx, dae.fy], [dae.gx, dae.gy])])

    def place(variable):
        return variable.a[at] + dae.n * (variable.v_code == "y")

    own = [place(variable) for variable in (*solver.states.values(), *solver.algebs.values())]
    times = np.concatenate([dae.Tf, np.zeros(dae.m)])[own]
    solved = np.linalg.solve(np.diag(S * times) - whole[np.ix_(own, own)], whole[own, place(getattr(solver, source))])
    return solved[own.index(place(getattr(solver, output)))]


def lag(time):
    return 1 / (1 + S * time)


def lead(top, bottom):
    return (1 + S * top) / (1 + S * bottom)


def closed(forward, feedback):
    return forward / (1 + forward * feedback)


def saturation_slope(p, voltage):
    roots = np.sqrt([p.E1 * p.SE1, p.E2 * p.SE2])
    slope, offset = np.polyfit([p.E1, p.E2], roots, 1)
    return 2 * slope * max(slope * voltage + offset, 0)


def dc_exciter(p, efd):
    regulator = p.KA * lag(p.TA) * (lead(p.TC, p.TB) if "TC" in vars(p) else 1)
    gain, time = vars(p).get("KF") or p.KF1, vars(p).get("TF") or p.TF1
    return -lag(p.TR) * closed(regulator / (S * p.TE + p.KE + saturation_slope(p, efd)), S * gain * lag(time))


def ac_exciter(p, efd, regulator, inner=0, rate=0):
    """The regulator drives the exciter, and both feedbacks come from its field current."""
    load = p.KE + saturation_slope(p, efd * (1 + 0.577 * p.KC))
    return -lag(p.TR) * regulator / (S * p.TE + load * (1 + inner + regulator * rate))


def rate_feedback(p):
    return S * p.KF * lag(p.TF)


def ac1(p, efd, gain=1, inner=0):
    return ac_exciter(p, efd, gain * p.KA * lag(p.TA) * lead(p.TC, p.TB), inner, rate_feedback(p))


def st1(p, shaping=1):
    return -lag(p.TR) * closed(p.KA * lag(p.TA) * lead(p.TC, p.TB) * shaping, rate_feedback(p))


def pic1(p, efd, vb):
    regulator = p.KA * (1 + S * p.TA1) / S * lead(p.TA3, p.TA2) * lag(p.TA4)
    vr = -lag(p.TR) * closed(regulator, S * p.KF * lag(p.TF1) * lag(p.TF2))
    return vr * vb / (S * p.TE + p.KE + saturation_slope(p, efd))


# Field voltage over terminal voltage, from the block diagrams; `x` is the operating point.
EXCITERS = {
    **dict.fromkeys(("ESDC1A", "ESDC2A", "EXDC2", "IEEEX1", "IEEET1"), lambda p, x: dc_exciter(p, x.efd)),
    "IEEET3": lambda p, x: -lag(p.TR) * closed(p.KA * lag(p.TA) / (p.KE + S * p.TE), rate_feedback(p)),
    **dict.fromkeys(("EXAC1", "ESAC1A"), lambda p, x: ac1(p, x.efd)),
    "EXAC2": lambda p, x: ac1(p, x.efd, p.KB, p.KB * p.KH),
    "EXAC4": lambda p, x: -lag(p.TR) * p.KA * lag(p.TA) * lead(p.TC, p.TB),
    "ESAC6A": lambda p, x: ac_exciter(p, x.efd, p.KA * lead(p.TK, p.TA) * lead(p.TC, p.TB), p.KH * lead(p.TJ, p.TH)),
    "AC8B": lambda p, x: ac_exciter(p, x.efd, (p.KPR + p.KIR / S + S * p.KDR * lag(p.TDR)) * p.KA * lag(p.TA)),
    "SEXS": lambda p, x: -p.K * lag(p.TE) * lead(p.TATB * p.TB, p.TB),
    "SCRX": lambda p, x: x.efd / x.v - x.v * p.K * lag(p.TE) * lead(p.TATB * p.TB, p.TB),
    "EXST1": lambda p, x: st1(p),
    "ESST1A": lambda p, x: st1(p, lead(p.TC1, p.TB1)),
    "ESST3A": lambda p, x: -lag(p.TR) * lead(p.TC, p.TB) * p.KA * lag(p.TA) * closed(p.KM * lag(p.TM) * x.vb, p.KG),
    "ESST4B": lambda p, x: -lag(p.TR) * (p.KPR + p.KIR / S) * lag(p.TA) * closed((p.KPM + p.KIM / S) * x.vb, p.KG),
    "EXPIC1": lambda p, x: pic1(p, x.efd, x.vb),
}


@pytest.mark.parametrize("model", EXCITERS)
def test_an_exciter_responds_as_its_block_diagram_says(system, model):
    (solver, at), p = device(system, model), SimpleNamespace(**VALUES[model])
    point = SimpleNamespace(efd=solver.vf0.v[at], v=solver.vbus.v[at])
    if "KP" in VALUES[model]:
        machine, unit = system.GENROU, system.GENROU.idx2uid(solver.syn.v[at])
        current = (machine.Pe.v[unit] - 1j * machine.Qe.v[unit]) / point.v * 100 / RATING_MVA
        kp = p.KP * np.exp(1j * np.radians(vars(p).get("THETAP", 0)))
        supply = abs(kp * point.v + 1j * (p.KI + kp * vars(p).get("XL", 0)) * current)
        point.vb = supply - 0.577 * vars(p).get("KC", 0) * point.efd
    assert response(system, model, "vout", "vbus") == pytest.approx(EXCITERS[model](p, point), rel=1e-4)


def hydro(p, power):
    gate = power / p.At + p.qNL
    opening = -closed(lag(p.Tf) * (1 + S * p.Tr) / (p.r * p.Tr * S), p.R) * lag(p.Tg)
    water = p.At * (1 - (gate - p.qNL) * p.Tw * S) / (1 + gate * p.Tw * S / 2)
    return opening * water - p.Dturb * gate


def general(p, power):
    share = p.Trate / RATING_MVA
    valve = -closed((p.Kpgov + p.Kigov / S + S * p.Kdgov * lag(p.Tdgov)) * lag(p.Tact), p.R)
    return share * (p.Kturb * (valve + power / share / p.Kturb + p.Wfnl) * lead(p.Tc, p.Tb) - p.Dm)


def steam(stages):
    return sum(share * flow for (share, _), flow in zip(stages, np.cumprod([lag(t) for _, t in stages]), strict=True))


# Power over speed, on the machine's rating.
GOVERNORS = {
    "TGOV1": lambda p, power: -lag(p.T1) * lead(p.T2, p.T3) / p.R - p.Dt,
    "GAST": lambda p, power: -lag(p.T1) * lag(p.T2) / p.R - p.Dt,
    "HYGOV": hydro,
    "GGOV1": general,
    "IEESGO": lambda p, power: (
        -p.K1 * lag(p.T1) * lead(p.T2, p.T3) * steam([(1 - p.K2, p.T4), (p.K2 * (1 - p.K3), p.T5), (p.K2 * p.K3, p.T6)])
    ),
    "IEEEG1": lambda p, power: (
        -p.K * lead(p.T2, p.T1) * lag(p.T3) * steam([(p.K1, p.T4), (p.K3, p.T5), (p.K5, p.T6), (p.K7, p.T7)])
    ),
}


@pytest.mark.parametrize("model", GOVERNORS)
def test_a_governor_responds_as_its_block_diagram_says(system, model):
    (solver, at), rating = device(system, model), RATING_MVA / 100
    expected = GOVERNORS[model](SimpleNamespace(**VALUES[model]), solver.tm0.v[at] / rating)
    assert response(system, model, "pout", "omega") / rating == pytest.approx(expected, rel=1e-4)


def test_stabilizers_respond_as_their_block_diagrams_say(system):
    p = SimpleNamespace(**VALUES["IEEEST"])
    notch = (1 + p.A5 * S + p.A6 * S**2) / (1 + p.A1 * S + p.A2 * S**2) / (1 + p.A3 * S + p.A4 * S**2)
    expected = notch * lead(p.T1, p.T2) * lead(p.T3, p.T4) * p.KS * S * p.T5 * lag(p.T6)
    assert response(system, "IEEEST", "vsout", "omega") == pytest.approx(expected, rel=1e-4)
    p = SimpleNamespace(**VALUES["ST2CUT"])
    expected = p.K1 * lag(p.T1) * S * p.T3 * lag(p.T4) * lead(p.T5, p.T6) * lead(p.T7, p.T8) * lead(p.T9, p.T10)
    assert response(system, "ST2CUT", "vsout", "omega") == pytest.approx(expected, rel=1e-4)


def test_a_compensator_keeps_the_regulators_loop_closed(system):
    solver, at = device(system, "IEEEVC")
    seen = sum(response(system, "IEEEVC", "vcomp", axis) * getattr(solver, axis).v[at] for axis in ("vd", "vq"))
    assert seen == pytest.approx(solver.v.v[at], rel=0.01)
