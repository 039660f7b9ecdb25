# Makes each call of its input with the R client, as tests/system/tour.py describes: driver.R URL KEY
library(twolocus)
arguments <- commandArgs(trailingOnly = TRUE)
client <- ApiClient$new(base_path = arguments[1], bearer_token = arguments[2])

pascal <- function(name) gsub("(^|_)(.)", "\\U\\2", name, perl = TRUE)

# People build a request with constructors, which make checks that fromJSON does not.
constructed <- function(value) {
  if (is.list(value)) return(lapply(value, constructed))
  if (!R6::is.R6(value)) return(value)
  model <- get(class(value)[1])
  fields <- mget(intersect(names(formals(model$public_methods$initialize)), names(value)), value)
  do.call(model$new, constructed(Filter(Negate(is.null), fields)))
}

make <- function(call) {
  method <- get(paste0(pascal(call$tag), "Api"))$new(client)[[pascal(call$operation)]]
  given <- call$parameters
  given$files <- call[["file"]]
  if (!is.null(call[["body"]])) {
    name <- names(formals(method))[pascal(names(formals(method))) == call$body_type]
    given[[name]] <- constructed(get(call$body_type)$new()$fromJSON(call[["body"]]))
  }
  reply <- do.call(method, given)
  if (is.raw(reply)) return(list(bytes = base64enc::base64encode(reply)))
  list(value = if (R6::is.R6(reply)) reply$toSimpleType() else reply)
}

input <- file("stdin", "r", encoding = "UTF-8")
while (length(line <- readLines(input, 1))) {
  answer <- tryCatch(make(jsonlite::parse_json(line)), error = function(error) list(error = conditionMessage(error)))
  writeLines(jsonlite::toJSON(answer, auto_unbox = TRUE, digits = NA, null = "null"), useBytes = TRUE)
  flush(stdout())
}
