"""Define what a Point is, and make the decisions about it. Nothing here does I/O."""
