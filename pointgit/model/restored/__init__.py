"""Recognise text that Point printed when it comes back in a transcript."""
