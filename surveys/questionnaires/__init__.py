"""Questionnaires: their definitions, scoring, answers and readers."""
