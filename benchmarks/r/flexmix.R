# Processor seconds for each fit of the grouped normal mixture, as the best of 10 starts.
suppressMessages(library(flexmix))
input <- jsonlite::fromJSON(file("stdin"))
set.seed(1)

fit <- function(values, count) {
  data <- data.frame(y = values, genotype = factor(input$groups))
  stepFlexmix(y ~ 1 | genotype, data = data, k = count, nrep = 10, verbose = FALSE)
}

invisible(fit(input$values[1, ], 2))
seconds <- sapply(input$counts, function(count) {
  spent <- system.time(apply(input$values, 1, fit, count))
  (spent[["user.self"]] + spent[["sys.self"]]) / nrow(input$values)
})
cat(jsonlite::toJSON(seconds, digits = NA))
