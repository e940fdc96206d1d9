"""Networks as MATPOWER tables, and the readers that make them."""
