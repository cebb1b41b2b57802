"""When a recording is read again, what people marked on it stays on the same samples and channels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oscweb.accounts.models import User
from oscweb.library.diagnoses import SCOPE
from oscweb.library.grids import ENDED_BADLY
from oscweb.library.labelling import move_labels
from oscweb.library.models import Label, Recording

# A row that is missing is missing from every channel, so a few tell.
_WITNESSES = 8


def _measured_s(recording: Recording) -> np.ndarray:
    signal = recording.signal
    if signal.filled is None or (measured := ~signal.filled[:_WITNESSES].all(axis=0)).sum() < 2:
        return signal.time_s
    return signal.time_s[measured]


@dataclass(frozen=True)
class Rereading:
    before: Recording
    after: Recording

    @cached_property
    def _axes_s(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The old and the new time of each row of the file. A given rate closes gaps, so the axes differ in length."""
        old, new = ((one.start_s, one.end_s, one.samples) for one in (self.before, self.after))
        if old == new:
            return None
        before_s, after_s = _measured_s(self.before), _measured_s(self.after)
        if len(before_s) == len(after_s):
            return before_s, after_s
        if self.before.rate_hz == self.after.rate_hz:
            return None
        return before_s, np.interp(np.linspace(0, len(after_s) - 1, len(before_s)), range(len(after_s)), after_s)

    def time_s(self, old_s: float) -> float:
        new_s = float(np.interp(old_s, *self._axes_s)) if self._axes_s else old_s
        return min(max(new_s, self.after.start_s), self.after.end_s)

    def span_s(self, start_s: float, end_s: float) -> dict[str, float]:
        """At least one step long, even where it lay in a gap that is gone."""
        step_s = 1 / self.after.rate_hz
        start_s, end_s = min(self.time_s(start_s), self.after.end_s - step_s), self.time_s(end_s)
        return {"start_s": start_s, "end_s": end_s if end_s > start_s else min(start_s + step_s, self.after.end_s)}

    def frequency_hz(self, old_hz: float | None) -> float | None:
        return old_hz and old_hz * (self.after.rate_hz / self.before.rate_hz if self._axes_s else 1)

    def channels(self, names: list[str]) -> list[str]:
        """A derived channel is named after its bus, and so is renamed with it."""
        old, new = (one.signal.channels for one in (self.before, self.after))
        same_places = [one.quantity for one in old if one.derived] == [one.quantity for one in new if one.derived]
        renamed = dict(zip((one.name for one in old), (one.name for one in new), strict=False))
        present = {one.name for one in new}
        renamed = renamed if same_places and len(old) == len(new) else {}
        return [kept for name in names if (kept := name if name in present else renamed.get(name))]

    def keep_labels(self, user: User | None) -> None:
        def moved(label: Label) -> dict[str, Any]:
            others = {"frequency_hz": self.frequency_hz(label.frequency_hz), "channels": self.channels(label.channels)}
            return self.span_s(label.start_s, label.end_s) | others

        if any(label.content | moved(label) != label.content for label in self.after.labels.all()):
            move_labels(self.after, moved, user)

    def scope(self) -> dict[str, Any]:
        """The span, band and channels that the recording was last asked to be diagnosed in."""
        runs = self.before.project.run_set.filter(
            kind="diagnose", inputs__kind="recording", inputs__object_id=str(self.before.pk)
        )
        last = runs.exclude(state__in=ENDED_BADLY).order_by("-pk").first()
        scope = {name: last.settings[name] for name in SCOPE if last and last.settings.get(name) not in (None, [])}
        scope |= {name: self.time_s(scope[name]) for name in ("start_s", "end_s") if name in scope}
        if "high_hz" in scope:
            scope |= {name: self.frequency_hz(scope[name]) for name in ("low_hz", "high_hz") if name in scope}
        return scope | ({"channels": self.channels(scope["channels"])} if "channels" in scope else {})
