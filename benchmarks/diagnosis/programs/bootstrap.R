# Healthy: a short set-up, then two forked workers with equal shares, while the parent waits.
library(parallel)
x <- cbind(1, matrix(rnorm(40000), ncol = 8))
y <- rbinom(5000, 1, plogis(x[, 2]))
resample <- function(block) {
  end <- proc.time()[["elapsed"]] + 10
  slopes <- c()
  while (proc.time()[["elapsed"]] < end) {
    rows <- sample(5000, replace = TRUE)
    slopes <- c(slopes, glm.fit(x[rows, ], y[rows], family = binomial())$coefficients[2])
  }
  slopes
}
print(sd(unlist(mclapply(1:2, resample, mc.cores = as.integer(Sys.getenv("SLURM_CPUS_PER_TASK"))))))
