"""Events, items, item sets and the catalogue: the types that every other package shares."""
