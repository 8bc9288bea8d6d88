# Scores random poses of one ligand. Arguments: the ligand's number, and the CPU seconds to search for.
use strict;
my ($ligand, $budget) = @ARGV;
srand $ligand;
my $best = 1e9;
while ((times)[0] < $budget) {
    for (1 .. 50000) {
        my $r = 0.8 + rand 2;
        my $energy = 4 * ($r**-12 - $r**-6);
        $best = $energy if $energy < $best;
    }
}
print "$ligand $best\n";
