source("penetrance_models.R")
given <- jsonlite::fromJSON(file("stdin"))
affected <- given$affected
total <- given$total
set.seed(1)

logit <- numeric(nrow(total))
seconds <- cpu_seconds(for (i in seq_along(logit)) {
  fit <- suppressWarnings(glm.fit(two_factors, affected[i, ] / pmax(total[i, ], 1), total[i, ], family = binomial()))
  logit[i] <- fit$deviance
})
found <- list(logistic = list(seconds = seconds, deviances = logit))

for (name in names(allelic)) {
  deviances <- matrix(0, given$allelic_tables, given$starts)
  seconds <- cpu_seconds(for (i in seq_len(nrow(deviances))) {
    deviances[i, ] <- replicate(given$starts, one_start(allelic[[name]], affected[i, ], total[i, ]))
  })
  found[[name]] <- list(seconds = seconds, deviances = deviances)
}
cat(jsonlite::toJSON(found, auto_unbox = TRUE, digits = NA))
