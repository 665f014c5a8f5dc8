"""Point keeps the reasoning behind agent-written code in Git."""
