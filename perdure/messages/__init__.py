"""What a model is sent and what it replies, whichever API carries it."""
