"""Record Sessions, brief them and guard pushes, from hooks and without being asked."""
