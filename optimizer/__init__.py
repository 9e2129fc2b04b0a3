"""Fits, visit plans and live sessions."""
