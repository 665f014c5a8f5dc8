"""All use of dulwich, and the one place where its gaps are mended. Nothing here knows Points."""
