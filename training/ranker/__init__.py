"""The second stage: its counts, its training lists and its network. All of it runs on the host."""
