"""Every change to the clinic's records. Pages, commands and jobs all call these."""
