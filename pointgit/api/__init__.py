"""Define the objects that `pointgit.open` gives. Each method calls one operation."""
