"""The API and the code generated from it."""
