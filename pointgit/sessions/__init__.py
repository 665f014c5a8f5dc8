"""Keep what Point knows about each Session between commands."""
