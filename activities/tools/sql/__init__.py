"""Read-only SQL, for the `db_query` tool."""
