"""What Point remembers about each Session between commands."""
