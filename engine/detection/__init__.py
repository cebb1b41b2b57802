"""HKD-SVM on windows."""
