"""Save a Session's new events as a Point."""
