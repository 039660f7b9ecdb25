"""Meta-analysis: the effects of two loci, pooled over studies."""
