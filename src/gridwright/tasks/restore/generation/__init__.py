"""Makes restoration corpora: stress a pocket of loads past collapse, then find a way back."""
