"""Labelled forced and natural oscillations of a grid's machines, as PMUs would record them."""
