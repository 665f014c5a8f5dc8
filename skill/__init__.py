"""Install the Agent Skill."""
