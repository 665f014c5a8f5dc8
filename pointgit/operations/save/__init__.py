"""Save a Session's events. Start at `save.stash`, which has the steps in order."""
