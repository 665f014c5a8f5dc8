"""Decide which Points lie behind a commit or a line."""
