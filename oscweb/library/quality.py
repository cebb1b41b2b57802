"""The data-quality panel: what was wrong with a recording, and what was done about it."""

from collections import Counter
from typing import Any

from oscweb.library.models import Recording

# These are listed even when there are none, since their absence is worth knowing.
ALWAYS_COUNTED = {
    "gap": "Gaps",
    "dropout": "Dropouts",
    "frozen": "Frozen channels",
    "repeated_time": "Repeated timestamps",
    "spike": "Spikes",
}
# Part of the file is missing from the recording, which nobody should have to unfold a panel to learn.
LOSSES = ("truncated", "skipped", "unreadable")


def _caveats(recording: Recording) -> list[str]:
    warnings = recording.diagnosis.result["warnings"] if recording.diagnosis else []
    losses = [finding.message for finding in recording.signal.findings if finding.kind in LOSSES]
    return list(dict.fromkeys([*warnings, *losses]))


def quality_of(recording: Recording) -> dict[str, Any]:
    findings = recording.signal.findings
    counts = Counter(finding.kind for finding in findings)
    return {
        "counts": [(title, counts[kind]) for kind, title in ALWAYS_COUNTED.items()],
        "faults": sum(counts[kind] for kind in ALWAYS_COUNTED),
        "caveats": _caveats(recording),
        "notes": [finding.message for finding in findings if finding.kind not in (*ALWAYS_COUNTED, *LOSSES)],
        "rows": [
            {
                "Kind": finding.kind.replace("_", " "),
                "Channel": finding.channel or "all",
                "From (s)": finding.start_s,
                "To (s)": finding.end_s,
                "What was found and done": finding.message,
            }
            for finding in findings
            if finding.kind in ALWAYS_COUNTED
        ],
    }
