"""Turn each runtime's transcripts into events. One module holds all that Point knows of a runtime."""
