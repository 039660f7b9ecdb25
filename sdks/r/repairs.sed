# Repairs to the generated R classes, whose faults no OpenAPI document avoids.

# `$` matches a prefix, so an absent `d` would be read from `dataset_id`.
s/this_object\$`([^`]+)`/this_object[["\1"]]/g

# Parse once, into lists. Passing through data frames and back to text loses nesting and digits.
s/this_object <- jsonlite::fromJSON\(/this_object <- parsed(/
s/jsonlite::toJSON\((this_object[^,]+),[^)]*\)/\1/

# A list of choices is checked as though it were one choice.
s/!\((this_object[^ ]+ %in% )/!all(\1/

# Constructors take every list for one of strings, and so refuse `sample_sizes`.
s/stopifnot\(is\.character\(x\)\)/stopifnot(is.vector(x))/
