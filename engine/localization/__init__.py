"""Where the source is: energy flow, response matching and LCGS-Net."""
