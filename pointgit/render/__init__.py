"""Turn results into text, Markdown and HTML. Nothing here touches the repository."""
