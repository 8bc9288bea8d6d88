# True cause: a new cluster of R workers starts, and loads its packages again, for every gene.
library(parallel)
gene <- 0
while (proc.time()[["elapsed"]] < 9.5) {
  gene <- gene + 1
  cl <- makeCluster(2)
  clusterEvalQ(cl, {library(splines); library(stats4)})
  p <- parSapply(cl, 1:20, function(i) t.test(rnorm(30), rnorm(30))$p.value)
  stopCluster(cl)
}
cat(gene, mean(p), "\n")
