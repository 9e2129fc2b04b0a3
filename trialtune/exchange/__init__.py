"""Imports: a file is read by a layout, checked row by row, and published all at once."""
