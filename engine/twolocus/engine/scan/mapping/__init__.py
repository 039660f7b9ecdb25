"""Scans by maximum likelihood over unknown genotypes: those of crosses, and of samples typed for their trait."""
