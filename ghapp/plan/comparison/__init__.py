"""Whether two plans are the same, and how they differ."""
