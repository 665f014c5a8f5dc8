"""Results as text, Markdown and HTML. Nothing here touches the repository."""
