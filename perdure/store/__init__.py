"""Everything that Perdure keeps in Postgres."""
