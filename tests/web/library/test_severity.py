import pytest

from oscweb.accounts.models import Project
from oscweb.library.assessment import severity_of


def swing(quantity, unit, amplitude, level):
    return {"quantity": quantity, "unit": unit, "channel": "x", "amplitude": amplitude, "level": level}


SMALL = swing("active_power", "MW", 0.4, 30)


@pytest.mark.parametrize(
    ("sizes", "level", "words"),
    [
        ({"swings": [SMALL, swing("reactive_power", "Mvar", 40, 15)]}, "severe", "above the 20 Mvar threshold"),
        ({"swings": [SMALL, swing("voltage", "kV", 2, 230)]}, "severe", "above the 2.3 kV threshold"),
        ({"swings": [SMALL, swing("voltage", "kV", 0.01, 230)]}, "moderate", "within the 20 MW threshold"),
        ({"swings": []}, "at least moderate", "no channel gives"),
        # As the first release stored it.
        ({"line_mw": [{"amplitude_mw": 15}]}, "severe", "above the 20 MW threshold"),
    ],
)
def test_severity_counts_the_quantity_that_swings(sizes, level, words):
    severity = severity_of({"verdict": "forced", "damping_percent": 0.0, "line_mw": [], **sizes}, Project())
    assert severity.level == level and words in severity.reasons[0]
