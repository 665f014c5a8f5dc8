"""Install the hooks of Git and of the runtimes."""
