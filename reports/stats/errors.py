"""What can go wrong. Every message is a sentence that a report may print."""


class FormulaError(ValueError):
    """The formula, family, link or method does not describe a supported model."""


class DataError(ValueError):
    """The table lacks a column, or holds values that the analysis cannot use."""


class EstimationError(ValueError):
    """The input is well formed, but these data do not determine the quantity asked for."""
