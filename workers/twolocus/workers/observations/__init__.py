"""From cells, samples or columns to coded genotypes, a trait and covariates."""
