"""The schema relay, which tells the engine only of the types in use."""
