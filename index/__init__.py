"""Building, checking and searching indexes. Only this package imports faiss."""

# Names the signal that killed this process's predecessor. FAISS then stays off the GPU.
CRASH_VARIABLE = "TIDERANK_FAISS_CRASH"
