"""From files, tables and requests to coded genotypes, a trait and covariates. Start at `loading`."""
