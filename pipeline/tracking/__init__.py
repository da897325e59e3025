"""Finding and following objects with SAM 2.1, and the page for reviewing the result."""
