"""Talking to remotes."""
