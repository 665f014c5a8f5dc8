"""Finding and removing secrets."""
