"""What a Point is, and the decisions about it. Nothing here does I/O."""
