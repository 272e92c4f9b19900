"""The Gram statistics and the equations of each rolling window."""
