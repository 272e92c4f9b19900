"""Candidate terms, and identified equations."""
