"""From uploaded files to named columns, one row a sample."""
