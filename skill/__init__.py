"""The Agent Skill."""
