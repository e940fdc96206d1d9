"""Makes OPF corpora: the ProOPF paper's algorithms 1-5, with a solver's check of every sample."""
