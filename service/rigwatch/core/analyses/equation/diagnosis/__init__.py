"""Change detection, and isolation of the term or sensor that explains a change."""
