"""The modes that a tree or the index gives its entries."""

DIRECTORY, FILE, EXECUTABLE, SYMLINK, GITLINK = 0o040000, 0o100644, 0o100755, 0o120000, 0o160000


def canonical_mode(mode: int) -> int:
    """Of a file's permissions, Git keeps only whether its owner may run it."""
    kind = mode & 0o170000
    return kind if kind != 0o100000 else EXECUTABLE if mode & 0o100 else FILE
