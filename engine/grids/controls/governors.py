"""Turbines and their governors, after PSS/E's block diagrams. Signals are on the turbine's own base."""

from typing import Any

from andes.core.service import PostInitService
from andes.models.governor.tgbase import TGBase, TGBaseData

from engine.grids.controls.blocks import Diagram, choose

SLIP = "(omega - 1)"


class Governor(TGBaseData, TGBase, Diagram):
    """ANDES gives `omega`, the speed, and `tm0`, the torque at the start on the system's base."""

    rating_mva = "Sg"

    def __init__(self, system: Any, config: Any) -> None:
        TGBaseData.__init__(self)
        self.declare_record()
        TGBase.__init__(self, system, config)
        self.constant("rating", f"{self.rating_mva} / sys_mva")
        self.constant("P0", "tm0 / rating")
        self.pout.e_str = f"rating * ({self.power()}) - pout"

    def power(self) -> str:
        raise NotImplementedError


class HYGOV(Governor):
    def power(self) -> str:
        start = self.constant("q0", "P0 / At + qNL")
        error = self.lag("filtered", self.signal("e", f"R * ({start} - c_y) - {SLIP}", "0"), "Tf")
        gains = self.constant("Kp", "1 / r"), self.constant("Ki", "1 / (r * Tr)")
        wanted = self.pi("c", error, gains, ("GMIN", "GMAX"), start)
        gate = self.lag("g", wanted, "Tg")
        head = self.signal("h", f"(q / {gate})**2", "1")
        flow = self.state("q", f"1 - {head}", start, "Tw")
        return f"At * {head} * ({flow} - qNL) - Dturb * {gate} * {SLIP}"


class GGOV1(Governor):
    """The speed governor. The load and acceleration limiters, which do not act in small swings, are not modelled."""

    rating_mva = choose("Trate > 0", "Trate", "Sg")

    def power(self) -> str:
        start, gains = self.constant("fuel0", "P0 / Kturb + Wfnl"), ("Kpgov", "Kigov")
        measured = self.lag("measured", f"{self.machine_signal('Pe')} / rating", "Tpelec")
        self.measured0 = PostInitService(v_str=measured)
        power_change = f"{measured} - measured0"
        droop = (
            f"Piecewise(({power_change}, Rselect > 0.5), (0, Rselect > -0.5),"
            f" (valve_y - {start}, Rselect > -1.5), (fsr_y - {start}, True))"
        )
        idle = self.constant("unsupervised", choose("Kimw > 0", "0", "1"))
        supervision = self.state("MW", f"-Kimw * ({power_change}) - {idle} * MW", "0")
        steady = self.constant("e0", self.pi_input(gains, start))
        error = self.signal("e", f"{steady} + {supervision} - {SLIP} - R * {droop}", steady)
        error = self.limit("error", error, ("minerr", "maxerr"))
        derivative = self.washout("D", error, "Kdgov", "Tdgov")
        valve = self.lag("valve", self.pi("fsr", error, gains, ("Vmin", "Vmax"), start, plus=derivative), "Tact")
        fuel = f"{valve} * {choose('Flag > 0', 'omega', '1')}"
        # A negative Dm limits the power at high speed, and does not damp.
        damping = choose("Dm > 0", f"Dm * {SLIP}", "0")
        half, ahead = self.constant("Thalf", "Teng / 2"), self.constant("Tahead", "-Teng / 2")
        delayed = self.lead_lag("engine", f"Kturb * ({fuel} - Wfnl)", ahead, half)
        return f"{self.lead_lag('turbine', delayed, 'Tc', 'Tb')} - {damping}"


GOVERNORS = (HYGOV, GGOV1)
