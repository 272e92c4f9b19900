"""From Gram statistics to an equation: calibration, the RVM, screening and identifiability."""
