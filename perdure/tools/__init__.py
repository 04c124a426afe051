"""Writing tools: the decorator, the context that a tool receives, and its schemas."""
