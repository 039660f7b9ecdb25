# The 4-d.f. interaction test as an R user would write it. Reading the data is not timed.
arguments <- jsonlite::fromJSON(file("stdin"))
values <- readBin(arguments$path, "double", arguments$size * length(arguments$columns))
data <- as.data.frame(matrix(values, arguments$size, dimnames = list(NULL, arguments$columns)))
data$a <- factor(data$a)
data$b <- factor(data$b)
covariates <- setdiff(arguments$columns, c("y", "a", "b"))

times <- system.time({
  reduced <- glm(reformulate(c("a + b", covariates), "y"), binomial, data)
  full <- glm(reformulate(c("a * b", covariates), "y"), binomial, data)
})
answer <- list(seconds = times[["user.self"]] + times[["sys.self"]], statistic = reduced$deviance - full$deviance)
cat(jsonlite::toJSON(answer, auto_unbox = TRUE, digits = NA))
