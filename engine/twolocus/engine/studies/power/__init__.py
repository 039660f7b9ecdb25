"""Power curves over a grid, by theory, by simulation, or both."""
