"""The dynamic models that a DYR file may hold: the order of each one's values, and what is made of them.

Values have the names of the parameters that they land on. The orders are PSS/E's, and several differ from ANDES's.
"""

from collections.abc import Callable
from dataclasses import dataclass

Values = dict[str, float]

_ROUND_ROTOR = "Td10 Td20 Tq10 Tq20 H D xd xq xd1 xq1 xd2 xl S10 S12"
_SALIENT_POLE = "Td10 Td20 Tq20 H D xd xq xd1 xd2 xl S10 S12"
_TYPE_J = "Td10 Td20 Tq10 Tq20 H D xd xq xd1 xq1 xd2 xq2 xl S10 S12 Kis"
_SATURATION = "E1 SE1 E2 SE2"
_ELECTRICAL_START = "Vdip Vup Trv dbd1 dbd2 Kqv Iqh1 Iql1 Vref0"
_ELECTRICAL_LOOPS = "Tp QMax QMin VMAX VMIN Kqp Kqi Kvp Kvi"
_ELECTRICAL_END = "Tiq dPmax dPmin PMAX PMIN Imax Tpord"


@dataclass(frozen=True)
class DyrModel:
    # ANDES's group: a unit has at most one model of each.
    group: str
    order: str
    # The model that solves it, where that has another name.
    solved_as: str = ""
    # Values that must be above zero.
    positive: str = ""
    # What is approximated for these values, if anything.
    departure: Callable[[Values], str] = lambda values: ""

    @property
    def names(self) -> list[str]:
        return self.order.split()


def _if_any(names: str, departure: str) -> Callable[[Values], str]:
    return lambda values: departure if any(values[name] for name in names.split()) else ""


def _machine(order: str, departure: Callable[[Values], str] = lambda values: "") -> DyrModel:
    return DyrModel("SynGen", order, "GENROU", "H Td10 xd xq xd1 xd2", departure)


def _self_excited(values: Values) -> str:
    return "" if values["KE"] else "KE = 0 is kept, and not set for self-excitation"


def _voltage_rate(values: Values) -> str:
    return "the rate of the voltage is no input" if 6 in (values["MODE"], values.get("MODE2")) else ""


_OTHER_SATURATION = _if_any("S10 S12", "saturation is GENROU's, through the same two points")
_TYPE_J_MACHINE = _machine(_TYPE_J, lambda values: "solved as GENROU, without Kis and with X''q = X''d")

MODELS = {
    "GENCLS": DyrModel("SynGen", "H D"),
    "GENROU": _machine(_ROUND_ROTOR),
    "GENROE": _machine(_ROUND_ROTOR, _OTHER_SATURATION),
    "GENSAL": _machine(_SALIENT_POLE, _OTHER_SATURATION),
    "GENSAE": _machine(_SALIENT_POLE, _OTHER_SATURATION),
    "GENTPJ": _TYPE_J_MACHINE,
    "GENTPJ1": _TYPE_J_MACHINE,
    "GENTPJU1": _TYPE_J_MACHINE,
    "IEEEVC": DyrModel("VoltComp", "rc xc"),
    **{
        name: DyrModel("Exciter", f"TR KA TA TB TC VRMAX VRMIN KE TE KF TF1 Switch {_SATURATION}", positive="KA TE")
        for name in ("ESDC1A", "ESDC2A")
    },
    **{
        name: DyrModel(
            "Exciter",
            f"TR KA TA TB TC VRMAX VRMIN KE TE KF1 TF1 Switch {_SATURATION}",
            positive="KA TE",
            departure=_self_excited,
        )
        for name in ("EXDC2", "IEEEX1")
    },
    "IEEET1": DyrModel("Exciter", f"TR KA TA VRMAX VRMIN KE TE KF TF Switch {_SATURATION}", positive="KA TE"),
    "IEEET3": DyrModel("Exciter", "TR KA TA VRMAX VRMIN TE KF TF KP KI VBMAX KE", positive="KA TE"),
    "EXAC1": DyrModel("Exciter", f"TR TB TC KA TA VRMAX VRMIN TE KF TF KC KD KE {_SATURATION}", positive="KA TE"),
    "EXAC2": DyrModel(
        "Exciter",
        f"TR TB TC KA TA VAMAX VAMIN KB VRMAX VRMIN TE KL KH KF TF KC KD KE VLR {_SATURATION}",
        positive="KA KB TE",
    ),
    "EXAC4": DyrModel("Exciter", "TR VIMAX VIMIN TC TB KA TA VRMAX VRMIN KC", positive="KA"),
    "ESAC1A": DyrModel(
        "Exciter", f"TR TB TC KA TA VAMAX VAMIN TE KF TF KC KD KE {_SATURATION} VRMAX VRMIN", positive="KA TE"
    ),
    "ESAC6A": DyrModel(
        "Exciter",
        f"TR KA TA TK TB TC VAMAX VAMIN VRMAX VRMIN TE VFELIM KH VHMAX TH TJ KC KD KE {_SATURATION}",
        positive="KA TE",
    ),
    "AC8B": DyrModel(
        "Exciter",
        f"TR KPR KIR KDR TDR VPIDMAX VPIDMIN KA TA VRMAX VRMIN KC KD KE TE VFEMAX VEMIN {_SATURATION}",
        positive="KA TE",
    ),
    "SEXS": DyrModel("Exciter", "TATB TB K TE EMIN EMAX", positive="K"),
    "SCRX": DyrModel("Exciter", "TATB TB K TE EMIN EMAX CSWITCH RCRFD", positive="K"),
    "EXST1": DyrModel("Exciter", "TR VIMAX VIMIN TC TB KA TA VRMAX VRMIN KC KF TF", positive="KA"),
    "ESST1A": DyrModel(
        "Exciter", "UEL VOS TR VIMAX VIMIN TC TB TC1 TB1 KA TA VAMAX VAMIN VRMAX VRMIN KC KF TF KLR ILR", positive="KA"
    ),
    "ESST3A": DyrModel(
        "Exciter",
        "TR VIMAX VIMIN KM TC TB KA TA VRMAX VRMIN KG KP KI VBMAX KC XL VGMAX THETAP TM VMMAX VMMIN",
        positive="KA KM",
    ),
    "ESST4B": DyrModel("Exciter", "TR KPR KIR VRMAX VRMIN TA KPM KIM VMMAX VMMIN KG KP KI VBMAX KC XL THETAP"),
    "EXPIC1": DyrModel(
        "Exciter",
        f"TR KA TA1 VR1 VR2 TA2 TA3 TA4 VRMAX VRMIN KF TF1 TF2 EFDMAX EFDMIN KE TE {_SATURATION} KP KI KC",
        positive="KA",
    ),
    "TGOV1": DyrModel("TurbineGov", "R T1 VMAX VMIN T2 T3 Dt", positive="R"),
    "GAST": DyrModel("TurbineGov", "R T1 T2 T3 AT KT VMAX VMIN Dt", positive="R"),
    "HYGOV": DyrModel("TurbineGov", "R r Tr Tf Tg VELM GMAX GMIN Tw At Dturb qNL", positive="r Tr Tw At"),
    "IEESGO": DyrModel("TurbineGov", "T1 T2 T3 T4 T5 T6 K1 K2 K3 PMAX PMIN"),
    "IEEEG1": DyrModel(
        "TurbineGov", "JBUS JID K T1 T2 T3 UO UC PMAX PMIN T4 K1 K2 T5 K3 K4 T6 K5 K6 T7 K7 K8", positive="T3"
    ),
    "GGOV1": DyrModel(
        "TurbineGov",
        "Rselect Flag R Tpelec maxerr minerr Kpgov Kigov Kdgov Tdgov Vmax Vmin Tact Kturb Wfnl Tb Tc Teng Tfload "
        "Kpload Kiload Ldref Dm Ropen Rclose Kimw Aset Ka Ta Trate db Tsa Tsb Rup Rdown",
        positive="Kturb",
        departure=_if_any("Teng db", "there is no deadband, and the engine's delay is of first order"),
    ),
    "IEEEST": DyrModel(
        "PSS", "MODE busr A1 A2 A3 A4 A5 A6 T1 T2 T3 T4 T5 T6 KS LSMAX LSMIN VCU VCL", "", "T6", _voltage_rate
    ),
    "ST2CUT": DyrModel(
        "PSS", "MODE busr MODE2 busr2 K1 K2 T1 T2 T3 T4 T5 T6 T7 T8 T9 T10 LSMAX LSMIN VCU VCL", "", "T4", _voltage_rate
    ),
    "REGCA1": DyrModel(
        "RenGen", "Lvplsw Tg Rrpwr Brkpt Zerox Lvpl1 Volim Lvpnt1 Lvpnt0 Iolim Tfltr Khv Iqrmax Iqrmin Accel"
    ),
    "REECA1": DyrModel(
        "RenExciter",
        f"busr PFFLAG VFLAG QFLAG PFLAG PQFLAG {_ELECTRICAL_START} Iqfrz Thld Thld2 {_ELECTRICAL_LOOPS} Vref1 "
        f"{_ELECTRICAL_END} Vq1 Iq1 Vq2 Iq2 Vq3 Iq3 Vq4 Iq4 Vp1 Ip1 Vp2 Ip2 Vp3 Ip3 Vp4 Ip4",
    ),
    "REECB1": DyrModel(
        "RenExciter", f"busr PFFLAG VFLAG QFLAG PQFLAG {_ELECTRICAL_START} {_ELECTRICAL_LOOPS} {_ELECTRICAL_END}"
    ),
    "REPCA1": DyrModel(
        "RenPlant",
        "busr FROM TO CKT VCFlag RefFlag Fflag Tfltr Kp Ki Tft Tfv Vfrz Rc Xc Kc emax emin dbd1 dbd2 Qmax Qmin Kpg Kig "
        "Tp fdbd1 fdbd2 femax femin Pmax Pmin Tg Ddn Dup",
        departure=lambda values: "the plant's slow voltage and power loops hold still in the linear model",
    ),
    "WTDTA1": DyrModel("RenGovernor", "H DAMP Htfrac Freq1 Dshaft", positive="H"),
    "WTARA1": DyrModel("RenAerodynamics", "Ka theta0"),
    "WTPTA1": DyrModel("RenPitch", "Kiw Kpw Kic Kpc Kcc Tp thmax thmin dthmax dthmin"),
    "WTTQA1": DyrModel("RenTorque", "Tflag Kpp Kip Tp Twref Temax Temin p1 sp1 p2 sp2 p3 sp3 p4 sp4 Tn"),
}
