"""What surrounds the workflows: the Temporal client, background tasks, metrics and logs."""
