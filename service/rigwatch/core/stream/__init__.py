"""Samples in time order: holes, clocks and the grid of windows; spikes, spectra and statistics."""
