"""From samples to weak-form rows and their Gram statistics."""
