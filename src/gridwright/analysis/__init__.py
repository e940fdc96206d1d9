"""Statistics and views of stored runs. Nothing here needs a solver or a model."""
