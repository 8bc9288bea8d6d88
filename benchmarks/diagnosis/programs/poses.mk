# Healthy: forty independent targets and a quick merge.
ranking.txt: $(foreach n,$(shell seq 40),ligand$(n).out)
	sort -g -k2 $^ > $@
ligand%.out:
	perl dock.pl $* 0.5 > $@
