"""Fetch from remotes and push to them. Start at `connect` in connection.py."""
