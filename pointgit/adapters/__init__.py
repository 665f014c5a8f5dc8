"""One module for each runtime, which turns its transcript into events."""
