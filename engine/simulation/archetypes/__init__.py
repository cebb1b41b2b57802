"""Events on small made-up systems, drawn far more widely than any one grid allows.

They teach the detector what forced and natural oscillations have in common everywhere. Time is counted in cycles of
the oscillation, so the same draws stand for a slow governor swing and for a subsynchronous one.
"""
