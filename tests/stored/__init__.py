"""A small data folder from each released version, which every later version must open whole.

Its studies are simulated, and its keys protect nothing.
"""
