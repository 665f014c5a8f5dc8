"""Check everything that Point keeps, and mend what is safe to mend."""
