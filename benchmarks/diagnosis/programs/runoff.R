# Simulates storms, for a CPU time in proportion to the basin's area.
area <- as.numeric(commandArgs(TRUE)[1])
peak <- 0
while (proc.time()[["user.self"]] < area) peak <- max(peak, filter(rgamma(50000, 0.4), 0.9, "recursive"))
cat(peak, "\n")
