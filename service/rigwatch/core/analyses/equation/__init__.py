"""The equation of motion: force = sum of coefficient × term."""
