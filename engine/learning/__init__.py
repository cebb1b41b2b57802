"""What the networks share: device, training loop, weight files, splits and metrics."""
