"""A column's cells as numbers, labels or times."""
