"""Find the commit that wrote each line, as `git blame` does."""
