"""The index and the files beside it."""
