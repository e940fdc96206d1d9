"""The three-bus task: the slack generation of a small network, by Gauss-Seidel."""
