"""Evidence, as pure functions of text: reading, ranking, quoting and checking it."""
