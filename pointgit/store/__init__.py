"""Keep Points and their refs in a Git repository."""
