"""Link a code commit to the Session that made it."""
