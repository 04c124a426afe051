"""The worker: it connects, registers the workflows and activities, and runs them."""
