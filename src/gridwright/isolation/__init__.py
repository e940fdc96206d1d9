"""Runs models' Python and Octave under bubblewrap. There is no unconfined fallback."""
