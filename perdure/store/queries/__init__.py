"""Named SQL statements, which `perdure.store.database.Queries` loads."""
