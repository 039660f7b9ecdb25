"""Clustering genotypes by a quantitative trait. Start at `analysis.cluster_genotypes`."""
