"""Allelic-penetrance models of a binary trait (Sepúlveda et al., Heredity, 2007). Start at `stages`."""
