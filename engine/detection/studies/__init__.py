"""The studies of the HKD-SVM paper."""
