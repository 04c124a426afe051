"""Activities touch the world: the model, tools, sources, memory and the journal."""
