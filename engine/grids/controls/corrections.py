"""ANDES's own models, each with a fault mended."""

from typing import Any

from andes.core import ConstService, ExtParam
from andes.models import governor, pss, vcomp


class IEESGO(governor.IEESGO):
    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        # The gain is on the machine's rating.
        self.K1.property["power"] = True


class IEEEG1(governor.IEEEG1):
    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        # So are the valve's rate limits.
        self.UO.property["power"] = self.UC.property["power"] = True


def _take_accelerating_power(*inputs: Any) -> None:
    """ANDES takes the change of the turbine's torque for the accelerating power, and on the system's base."""
    for signal in inputs:
        signal.e_str = signal.e_str.replace("(tm-tm0)", "(tm-te)/SnSb")


class IEEEST(pss.IEEEST):
    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        _take_accelerating_power(self.sig)


class ST2CUT(pss.ST2CUT):
    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        _take_accelerating_power(self.sig, self.sig2)


class IEEEVC(vcomp.IEEEVC):
    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        # The impedance is on the machine's rating.
        self.Sn = ExtParam(model="SynGen", src="Sn", indexer=self.syn, export=False)
        # ANDES holds the compensated voltage still in the Jacobian, which opens the regulator's loop. It also starts
        # the exciter without it, so only its change is passed on.
        drop = "sqrt((vd + rc * Id - xc * Iq)**2 + (vq + rc * Iq + xc * Id)**2) - v"
        self.drop0 = ConstService(v_str=drop)
        self.vcomp.v_str, self.vcomp.e_str = "0", f"{drop} - drop0 - vcomp"


CORRECTED = (IEESGO, IEEEG1, IEEEST, ST2CUT, IEEEVC)
