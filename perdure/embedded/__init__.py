"""Real Postgres and Temporal, run from a folder for those who bring no servers of their own."""
