"""Find secrets and remove them."""
