"""Operational modal analysis: modes from the response alone, and their tracking."""
