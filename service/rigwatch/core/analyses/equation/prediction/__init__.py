"""Identified equations in use: free runs, and their errors on other data."""
