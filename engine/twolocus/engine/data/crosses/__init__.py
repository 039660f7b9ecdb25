"""Crosses between two inbred lines: their maps, and what their markers say of the genotypes in between."""
