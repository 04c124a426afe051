"""Reading files and pages into text, and finding passages in it."""
