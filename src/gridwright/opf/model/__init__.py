"""The interface that catalogue entries are written against: the grid, its physics and one period of operation."""
