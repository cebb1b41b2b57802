"""Synthetic oscillations: BiLSTM-WGAN, transfer and quality indices."""
