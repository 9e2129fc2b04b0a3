"""Devices, their limits, and the programs and calendars that they hold."""
