"""Excitation systems, after the block diagrams of IEEE 421.5 and PSS/E. Signals are on the machine's own base."""

from typing import Any

from andes.core import Algeb
from andes.core.service import PostInitService
from andes.models.exciter.excbase import ExcBase, ExcBaseData
from andes.models.exciter.saturation import ExcQuadSat

from engine.grids.controls.blocks import NO_LIMIT, Diagram, choose


def _rectified(source: str) -> str:
    """A rectifier's output, in its three modes of commutation."""
    drop = "KC * XadIfd"
    return (
        f"Piecewise(({source} - 0.577 * {drop}, {drop} <= 0.433 * {source}),"
        f" (sqrt(0.75 * {source}**2 - ({drop})**2), {drop} <= 0.75 * {source}),"
        f" (1.732 * ({source} - {drop}), {drop} <= {source}), (0, True))"
    )


def _saturation(voltage: str) -> str:
    """The voltage times its saturation factor."""
    return choose(f"{voltage} > SAT_A", f"SAT_B * ({voltage} - SAT_A)**2", "0")


class Exciter(ExcBaseData, ExcBase, Diagram):
    """ANDES gives `v`, the terminal voltage, `vf0`, the field voltage at the start, and `XadIfd`, the field current."""

    def __init__(self, system: Any, config: Any) -> None:
        ExcBaseData.__init__(self)
        self.declare_record()
        ExcBase.__init__(self, system, config)
        if "SE1" in self.params:
            self.SAT = ExcQuadSat(self.E1, self.SE1, self.E2, self.SE2)
        self.vout.e_str = f"{self.field_voltage()} - vout"

    def field_voltage(self) -> str:
        raise NotImplementedError

    def error(self, start: str, feedback: str = "0") -> str:
        """The regulator's input. A stabilizer adds its output to the equation of `vi`."""
        sensed = self.lag("sensed", "v", "TR") if "TR" in self.params else "v"
        self.signal("vi", f"vref - {sensed} - {feedback}", start)
        self.vref = Algeb(v_str="v + vi", e_str="vref0 - vref")
        self.vref0 = PostInitService(v_str="vref")
        return "vi"

    def dc_start(self) -> str:
        """The regulator's steady output. KE = 0 asks for the value at which the exciter sustains itself."""
        self.constant("KEs", choose("Abs(KE) > 0", "KE", f"-{_saturation('vf0')} / vf0"))
        return self.constant("VR0", f"KEs * vf0 + {_saturation('vf0')}")

    def dc_machine(self, vr: str) -> str:
        return self.state("EFD", f"{vr} - KEs * EFD - {_saturation('EFD')}", "vf0", "TE")

    def ac_start(self) -> str:
        """The exciter's steady field current. In the steady state the machine's field current equals its voltage."""
        modes = "(1 + 0.577 * KC, KC <= 0.577), (sqrt((1 + KC**2) / 0.75), KC <= 1.732), (1 / 1.732 + KC, True)"
        self.constant("VE0", f"vf0 * Piecewise({modes})")
        return self.constant("VFE0", f"KE * VE0 + {_saturation('VE0')} + KD * vf0")

    def ac_machine(self, vr: str) -> str:
        self.state("VE", f"{vr} - VFE", "VE0", "TE")
        self.signal("VFE", f"KE * VE + {_saturation('VE')} + KD * XadIfd", "VFE0")
        return _rectified("VE")

    def source_voltage(self, shifted: bool) -> str:
        """`|KP V + j (KI + KP XL) I|`, the supply that is taken from the machine's terminals."""
        vd, vq, i_d, i_q = map(self.machine_signal, ("vd", "vq", "Id", "Iq"))
        angle, reactance = ("radians(THETAP)", "XL") if shifted else ("0", "0")
        a, b = self.constant("KPre", f"KP * cos({angle})"), self.constant("KPim", f"KP * sin({angle})")
        c = self.constant("KIre", f"-{b} * {reactance} * sys_mva / Sn")
        d = self.constant("KIim", f"(KI + {a} * {reactance}) * sys_mva / Sn")
        real = self.signal("VEd", f"{a} * {vd} - {b} * {vq} + {c} * {i_d} - {d} * {i_q}")
        imaginary = self.signal("VEq", f"{a} * {vq} + {b} * {vd} + {c} * {i_q} + {d} * {i_d}")
        return self.signal("VE", f"sqrt({real}**2 + {imaginary}**2 + 1e-12)")


class ESDC1A(Exciter):
    limits = "VRMIN", "VRMAX"

    def field_voltage(self) -> str:
        error = self.error(f"{self.dc_start()} / KA", "rate_y")
        efd = self.dc_machine(self.lag("VR", f"KA * {self.lead_lag('LL', error, 'TC', 'TB')}", "TA", self.limits))
        self.washout("rate", efd, "KF", "TF1")
        return efd


class ESDC2A(ESDC1A):
    limits = "VRMIN * v", "VRMAX * v"


class IEEET1(Exciter):
    def field_voltage(self) -> str:
        error = self.error(f"{self.dc_start()} / KA", "rate_y")
        efd = self.dc_machine(self.lag("VR", f"KA * {error}", "TA", ("VRMIN", "VRMAX")))
        self.washout("rate", efd, "KF", "TF")
        return efd


class IEEET3(Exciter):
    def field_voltage(self) -> str:
        spare = f"{self.source_voltage(shifted=False)}**2 - (0.78 * XadIfd)**2"
        boost = self.signal("V4", choose(f"{spare} > 0", f"sqrt({spare})", "0"))
        error = self.error(f"(KE * vf0 - {boost}) / KA", "rate_y")
        vr = self.lag("VR", f"KA * {error}", "TA", ("VRMIN", "VRMAX"))
        vb = self.limit("VB", f"{vr} + {boost}", ("0", "VBMAX"))
        efd = self.state("EFD", f"{vb} - KE * EFD", "vf0", "TE")
        self.washout("rate", efd, "KF", "TF")
        return efd


class EXAC1(Exciter):
    def field_voltage(self) -> str:
        error = self.error(self.error_start(self.ac_start()), "rate_y")
        efd = self.ac_machine(self.regulator(f"KA * {self.lead_lag('LL', error, 'TC', 'TB')}"))
        self.washout("rate", "VFE", "KF", "TF")
        return efd

    def error_start(self, vfe: str) -> str:
        return f"{vfe} / KA"

    def regulator(self, u: str) -> str:
        return self.lag("VR", u, "TA", ("VRMIN", "VRMAX"))


class ESAC1A(EXAC1):
    def regulator(self, u: str) -> str:
        return self.limit("VR", self.lag("VA", u, "TA", ("VAMIN", "VAMAX")), ("VRMIN", "VRMAX"))


class EXAC2(EXAC1):
    def error_start(self, vfe: str) -> str:
        return f"{vfe} * (KH + 1 / KB) / KA"

    def regulator(self, u: str) -> str:
        va = self.lag("VA", u, "TA", ("VAMIN", "VAMAX"))
        # PSS/E raises a field current limit that would act from the start.
        lowest = "1.01 * VFE0 * (1 + 1 / (KL * KB))"
        ceiling = self.constant("VLRs", choose("KL > 0", choose(f"VLR > {lowest}", "VLR", lowest), "0"))
        asked, allowed = f"{va} - KH * VFE", f"KL * ({ceiling} - VFE)"
        gate = self.signal("gate", choose(f"KL * ({asked} - {allowed}) > 0", allowed, asked), "VFE0 / KB")
        return self.limit("VR", f"KB * {gate}", ("VRMIN", "VRMAX"))


class ESAC6A(Exciter):
    def field_voltage(self) -> str:
        def excess(vfe: str) -> str:
            over = f"KH * ({vfe} - VFELIM)"
            return f"Piecewise((0, {over} <= 0), (VHMAX, {over} > VHMAX), ({over}, True))"

        start = self.ac_start()
        error = self.error(f"({start} + {self.constant('VH0', excess(start))}) / KA")
        amplified = self.lead_lag("LL", self.lead_lag("LA", f"KA * {error}", "TK", "TA"), "TC", "TB")
        limiter = self.lead_lag("LH", self.signal("VH", excess("VFE"), "VH0"), "TJ", "TH")
        va = self.limit("VA", amplified, ("VAMIN", "VAMAX"))
        return self.ac_machine(self.limit("VR", f"{va} - {limiter}", ("VRMIN * v", "VRMAX * v")))


class AC8B(Exciter):
    def field_voltage(self) -> str:
        gains, start = ("KPR", "KIR"), f"{self.ac_start()} / KA"
        error = self.error(self.pi_input(gains, start))
        derivative = self.washout("D", error, "KDR", "TDR")
        pid = self.pi("PID", error, gains, ("VPIDMIN", "VPIDMAX"), start, plus=derivative)
        return self.ac_machine(self.lag("VR", f"KA * {pid}", "TA", ("VRMIN", "VRMAX")))


class SCRX(Exciter):
    def field_voltage(self) -> str:
        # A bus-fed bridge follows the terminal voltage.
        supply = choose("CSWITCH > 0", "1", "vbus")
        lead = self.constant("TA", "TATB * TB")
        error = self.lead_lag("LL", self.error(f"vf0 / K / {supply}"), lead, "TB")
        return f"{supply} * {self.lag('E', f'K * {error}', 'TE', ('EMIN', 'EMAX'))}"


class EXST1(Exciter):
    def field_voltage(self) -> str:
        error = self.limit("VI", self.error("vf0 / KA", "rate_y"), ("VIMIN", "VIMAX"))
        vr = self.lag("VR", f"KA * {self.lead_lag('LL', error, 'TC', 'TB')}", "TA")
        self.washout("rate", vr, "KF", "TF")
        return self.limit("EFD", vr, ("VRMIN * vbus - KC * XadIfd", "VRMAX * vbus - KC * XadIfd"))


class ESST1A(Exciter):
    def field_voltage(self) -> str:
        limiter = self.signal("LR", choose("XadIfd > ILR", "KLR * (XadIfd - ILR)", "0"))
        error = self.error(f"(vf0 + {limiter}) / KA", "rate_y")
        # With VOS = 2 the stabilizer, which is all that `vi` holds beyond its own terms, enters after the regulator.
        late = self.signal("late", choose("VOS > 1.5", f"{error} - (vref - sensed_y - rate_y)", "0"), "0")
        shaped = self.lead_lag("LL", self.limit("VI", f"{error} - {late}", ("VIMIN", "VIMAX")), "TC", "TB")
        va = self.lag("VA", f"KA * {self.lead_lag('LL1', shaped, 'TC1', 'TB1')}", "TA", ("VAMIN", "VAMAX"))
        asked = self.signal("asked", f"{va} + {late} - {limiter}")
        self.washout("rate", asked, "KF", "TF")
        return self.limit("EFD", asked, ("VRMIN * vbus", "VRMAX * vbus - KC * XadIfd"))


class ESST3A(Exciter):
    def field_voltage(self) -> str:
        vb = self.limit("VB", _rectified(self.source_voltage(shifted=True)), (f"-{NO_LIMIT}", "VBMAX"))
        vg = self.limit("VG", "KG * vout", (f"-{NO_LIMIT}", "VGMAX"))
        error = self.limit("VI", self.error(f"(vf0 / {vb} / KM + {vg}) / KA"), ("VIMIN", "VIMAX"))
        vr = self.lag("VR", f"KA * {self.lead_lag('LL', error, 'TC', 'TB')}", "TA", ("VRMIN", "VRMAX"))
        return f"{vb} * {self.lag('VM', f'KM * ({vr} - {vg})', 'TM', ('VMMIN', 'VMMAX'))}"


class ESST4B(Exciter):
    def field_voltage(self) -> str:
        vb = self.limit("VB", _rectified(self.source_voltage(shifted=True)), (f"-{NO_LIMIT}", "VBMAX"))
        outer, inner, vm_start = ("KPR", "KIR"), ("KPM", "KIM"), f"vf0 / {vb}"
        vr_start = f"KG * vf0 + {self.pi_input(inner, vm_start)}"
        vr = self.pi("VR", self.error(self.pi_input(outer, vr_start)), outer, ("VRMIN", "VRMAX"), vr_start)
        vm = self.pi("VM", f"{self.lag('LA', vr, 'TA')} - KG * vout", inner, ("VMMIN", "VMMAX"), vm_start)
        return f"{vb} * {vm}"


class EXPIC1(Exciter):
    def field_voltage(self) -> str:
        supply = _rectified(self.source_voltage(shifted=False))
        vb = self.signal("VB", choose("Abs(KP) + Abs(KI) > 0", supply, "1"))
        # Without TE there is no rotating exciter, and the bridge feeds the field itself.
        loss = choose("TE > 0", f"KE * EFD + {_saturation('EFD')}", "EFD")
        start = self.constant("E0start", loss.replace("EFD", "vf0"))
        gains = self.constant("KA1", "KA * TA1"), "KA"
        va = self.pi("VA", self.error("0", "rate_y"), gains, ("VR2", "VR1"), f"{start} / {vb}")
        # The lead goes with the longer lag, since it cannot stand alone.
        longer = self.constant("Tlong", choose("TA2 > TA4", "TA2", "TA4"))
        shorter = self.constant("Tshort", f"TA2 + TA4 - {longer}")
        vr = self.limit("VR", self.lag("LA", self.lead_lag("LL", va, "TA3", longer), shorter), ("VRMIN", "VRMAX"))
        self.washout("rate", self.lag("LF", vr, "TF2"), "KF", "TF1")
        return self.state("EFD", f"{self.limit('E0', f'{vr} * {vb}', ('EFDMIN', 'EFDMAX'))} - {loss}", "vf0", "TE")


EXCITERS = (
    ESDC1A,
    ESDC2A,
    IEEET1,
    IEEET3,
    EXAC1,
    EXAC2,
    ESAC1A,
    ESAC6A,
    AC8B,
    SCRX,
    EXST1,
    ESST1A,
    ESST3A,
    ESST4B,
    EXPIC1,
)
