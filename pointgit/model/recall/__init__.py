"""Choose what to show of a history, for a query or within a budget."""
