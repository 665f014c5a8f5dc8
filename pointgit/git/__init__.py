"""Use dulwich, and mend its gaps in this one place. Nothing here knows Points."""
