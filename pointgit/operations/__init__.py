"""Do what a user asks for, one module a verb. Nothing here prints."""
