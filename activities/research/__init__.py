"""The activities and prompts that only research uses."""
