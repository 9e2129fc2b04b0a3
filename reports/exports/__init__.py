"""A study's data as of a cut-off, as tidy tables in the formats that statisticians use."""
