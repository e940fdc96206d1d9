"""A mathematical program, and the solvers that take it. Nothing here knows about power."""
