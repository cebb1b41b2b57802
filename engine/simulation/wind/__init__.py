"""Sub-synchronous oscillations of a direct-drive wind farm on a weak grid."""
