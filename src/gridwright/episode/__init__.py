"""One episode: models, the tool loop, budgets, spans and the verdict node. It knows no task."""
