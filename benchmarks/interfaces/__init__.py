"""The same work through each interface that users call."""
