"""Run the `point` command: arguments, environment and printing, one module a command."""
