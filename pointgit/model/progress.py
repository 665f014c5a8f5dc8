"""How long work says where it stands."""

from collections.abc import Callable

Progress = Callable[[str], None]
"""Takes one line of plain text, which replaces the last."""
