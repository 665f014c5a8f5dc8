"""Make a code commit as `git commit` does."""
