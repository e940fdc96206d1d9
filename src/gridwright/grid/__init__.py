"""Physics: networks, the judge, the screen and diagnostics. No LLM here."""
