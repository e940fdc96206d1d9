"""From a request in words to a solved optimal power flow, after ProOPF (Shen et al., arXiv 2602.03070)."""
