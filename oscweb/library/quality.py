"""The data-quality panel: what was wrong with a recording, and what was done about it."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from engine.recording import Finding
from engine.signals.readiness import terminal_states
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
NAMED_CHANNELS = 4


def _caveats(recording: Recording) -> list[str]:
    warnings = recording.diagnosis.result["warnings"] if recording.diagnosis else []
    losses = [finding.message for finding in recording.signal.findings if finding.kind in LOSSES]
    return list(dict.fromkeys([*warnings, *losses]))


def _unused_terminals(recording: Recording) -> str:
    """Energy flow names the likeliest of the terminals that it can use, which misleads if the source is at another."""
    terminals = terminal_states(recording.signal.channels)
    unused = [terminal for terminal in terminals if terminal["lacks_for_source"]]
    if not unused or recording.grid_id:
        return ""
    place = ", ".join(filter(None, [unused[0]["bus"], unused[0]["branch"]])) or "one"
    return (
        f"The source may lie elsewhere, since {len(unused):,} of {len(terminals):,} terminals could not be used: "
        f"{place} needs {unused[0]['lacks_for_power'] or unused[0]['lacks_for_source']}."
    )


def _channel_list(names: list[str]) -> str:
    more = len(names) - NAMED_CHANNELS
    return ", ".join(names[:NAMED_CHANNELS]) + (f" and {more:,} more" if more > 0 else "")


def quality_of(recording: Recording) -> dict[str, Any]:
    findings = recording.signal.findings
    # What struck many channels at the same moment is one fault.
    faults: dict[Finding, list[str]] = defaultdict(list)
    for finding in findings:
        if finding.kind in ALWAYS_COUNTED:
            faults[replace(finding, channel=None)].append(finding.channel or "all")
    counts = Counter(fault.kind for fault in faults)
    return {
        "counts": [(title, counts[kind]) for kind, title in ALWAYS_COUNTED.items()],
        "faults": len(faults),
        "caveats": _caveats(recording),
        "unused_terminals": _unused_terminals(recording),
        "notes": [finding.message for finding in findings if finding.kind not in (*ALWAYS_COUNTED, *LOSSES)],
        "rows": [
            {
                "Kind": fault.kind.replace("_", " "),
                "Channels": _channel_list(channels),
                "From (s)": fault.start_s,
                "To (s)": fault.end_s,
                "What was found and done": fault.message,
            }
            for fault, channels in faults.items()
        ],
    }
