"""What an engine's scores mean: a `reading` chooses among known `scales` and `fits`."""
