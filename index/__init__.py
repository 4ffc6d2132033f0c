"""Building, checking and searching indexes. Only this package imports faiss."""
