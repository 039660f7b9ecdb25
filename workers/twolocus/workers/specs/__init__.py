"""How a request states a two-locus model and its population, for conversion, power and simulation."""
