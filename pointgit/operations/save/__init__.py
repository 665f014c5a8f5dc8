"""Save a Session's events. `save.stash` shows the steps in order, and each step has a module here."""
