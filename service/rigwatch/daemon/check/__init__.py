"""`rigwatch check`: a configuration is tried against its broker and devices, with no state."""
