"""Clustering genotypes by a quantitative trait (Li et al., Cancer Informatics, 2010). Start at `stages`."""
