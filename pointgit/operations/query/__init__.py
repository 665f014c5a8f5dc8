"""Answer questions about Points without changing any lineage."""
