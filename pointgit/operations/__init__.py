"""What Point does, one module a verb. Nothing here prints."""
