"""Live sessions: a wearer compares pairs of settings while an operator watches.

`sessions` and `choices` hold the actions for any device. `conduct` and `tablet` add the two
screens, and `boots` and `drive` the ExoBoots. Reports and exports read `history`.
"""
