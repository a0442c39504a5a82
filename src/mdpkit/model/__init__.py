"""The model, its one storage form, and the builders that convert to it."""
