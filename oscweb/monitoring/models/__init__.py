from oscweb.monitoring.models.alerts import Alert, Delivery, Destination
from oscweb.monitoring.models.findings import LoggedEvent, Minute, ModeEstimates, NamedMode, Problem
from oscweb.monitoring.models.watches import Monitor, Scan, ScanPart

__all__ = [
    "Alert",
    "Delivery",
    "Destination",
    "LoggedEvent",
    "Minute",
    "ModeEstimates",
    "Monitor",
    "NamedMode",
    "Problem",
    "Scan",
    "ScanPart",
]
