"""The event log, scans, monitors, mode trends and alerts."""
