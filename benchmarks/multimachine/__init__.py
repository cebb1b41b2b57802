"""A nonlinear multi-machine simulator for testing only. It shares no code with the simulators that models learn from.

`events.simulate` gives PMU recordings of forced and natural events, with one meter at every plant.
"""
