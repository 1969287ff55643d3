# Propensity matching in MatchIt: Rscript matchit.R TABLE.csv
suppressMessages(library(MatchIt))
table <- read.csv(commandArgs(trailingOnly = TRUE)[1], colClasses = "numeric")
formula <- reformulate(setdiff(names(table), "group"), "group")
cat(sprintf("[%f, null]\n", system.time(matchit(formula, data = table, replace = TRUE))[["elapsed"]]))
