"""A block diagram, written one block to a line.

Each method adds a block to an ANDES model and returns its output as text, for the next block's input. A block starts
in the steady state of its input, so a diagram only has to say where its first signal and its integrators start.
"""

from typing import Any

import numpy as np
from andes.core import Algeb, ConstService, ExtAlgeb, NumParam, State
from andes.core.block import LeadLag, Washout
from andes.core.service import PostInitService

from engine.grids.dyr_models import MODELS

NO_LIMIT = "1e6"
# How far past its signal a limit is moved, in per unit, so that the linear model is of the control at work.
MARGIN = 1e-3


def choose(condition: str, if_true: str, if_false: str) -> str:
    return f"Piecewise(({if_true}, {condition}), ({if_false}, True))"


class Diagram:
    moved_limits: tuple[str, ...] = ()

    def declare_record(self) -> None:
        """One parameter for each value of the DYR record that has the class's name."""
        for name in MODELS[type(self).__name__].names:
            setattr(self, name, NumParam(default=0.0, tex_name=name))

    def constant(self, name: str, value: str) -> str:
        setattr(self, name, ConstService(v_str=value, tex_name=name))
        return name

    def machine_signal(self, name: str) -> str:
        setattr(self, name, ExtAlgeb(src=name, model="SynGen", indexer=self._declared("syn")))
        return name

    def signal(self, name: str, value: str, start: str = "") -> str:
        setattr(self, name, Algeb(v_str=start or value, e_str=f"({value}) - {name}"))
        return name

    def state(self, name: str, rate: str, start: str, time: str = "") -> str:
        """`time * d(name)/dt = rate`."""
        setattr(self, name, State(v_str=start, e_str=rate, t_const=self._declared(time) if time else None))
        return name

    def lag(self, name: str, u: str, time: str, limits: tuple[str, str] | None = None) -> str:
        """`1 / (1 + s time)`. Limits act on its input, so it does not wind up."""
        held = self.limit(f"{name}in", u, limits) if limits else u
        return self.state(f"{name}_y", f"{held} - {name}_y", held, time)

    def lead_lag(self, name: str, u: str, lead: str, lag: str) -> str:
        """`(1 + s lead) / (1 + s lag)`, and 1 where there is no lag."""
        setattr(self, name, LeadLag(f"({u})", self._declared(lead), self._declared(lag)))
        return f"{name}_y"

    def washout(self, name: str, u: str, gain: str, time: str) -> str:
        """`s gain / (1 + s time)`, and 0 where there is no time constant."""
        self.constant(f"{name}T", choose(f"{time} > 0", time, "1"))
        self.constant(f"{name}K", choose(f"{time} > 0", gain, "0"))
        setattr(self, name, Washout(f"({u})", self._declared(f"{name}T"), self._declared(f"{name}K")))
        return f"{name}_y"

    def limit(self, name: str, u: str, limits: tuple[str, str]) -> str:
        """A limit that the signal starts beyond is moved past it. Where both are zero, the record gives no limits."""
        x, (lower, upper) = self.signal(f"{name}_x", u), limits
        unset = f"Abs({lower}) + Abs({upper}) <= 0"
        for side, excess in (("low", f"{lower} - {x}"), ("high", f"{x} - ({upper})")):
            moved = f"Piecewise(({NO_LIMIT}, {unset}), ({excess} + {MARGIN}, {excess} > 0), (0, True))"
            setattr(self, f"{name}{side}", PostInitService(v_str=moved))
            self.moved_limits += (f"{name}{side}",)
        lower, upper = f"{lower} - {name}low", f"{upper} + {name}high"
        held = f"Piecewise(({lower}, {x} < {lower}), ({upper}, {x} > {upper}), ({x}, True))"
        return self.signal(f"{name}_y", held, x)

    def starts_beyond_limits(self) -> np.ndarray:
        """For each device, once it has started."""
        moves = np.array([self._declared(name).v for name in self.moved_limits])
        return ((moves > 0) & (moves < float(NO_LIMIT))).sum(axis=0) > 0

    def pi(
        self, name: str, u: str, gains: tuple[str, str], limits: tuple[str, str], start: str, plus: str = "0"
    ) -> str:
        """`kp + ki / s`, plus another signal, within limits that the integrator tracks."""
        kp, ki = gains
        # Without an integral gain the state decays, since a pole at zero for each such unit would cloud the modes.
        idle = self.constant(f"{name}idle", choose(f"{ki} > 0", "0", "1"))
        rate = f"{ki} * ({u}) + (1 - {idle}) * ({name}_y - {name}_x) - {idle} * {name}I"
        integral = self.state(f"{name}I", rate, f"(1 - {idle}) * ({start})")
        return self.limit(name, f"{kp} * ({u}) + {integral} + {plus}", limits)

    @staticmethod
    def pi_input(gains: tuple[str, str], output: str) -> str:
        """The steady input of `pi` for a steady output."""
        return choose(f"{gains[1]} > 0", "0", f"({output}) / {gains[0]}")

    def _declared(self, name: str) -> Any:
        return getattr(self, name)
