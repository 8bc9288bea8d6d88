# Healthy: takes the next item from a shared counter under a brief lock, and works on it with the lock released.
use strict;
use Fcntl ':flock';
while (1) {
    open my $counter, '+<', 'next.txt' or die $!;
    flock $counter, LOCK_EX;
    my $item = 0 + <$counter>;
    seek $counter, 0, 0;
    print $counter $item + 1, "\n";
    close $counter;
    last if $item >= 80;
    my ($x, $end) = ($item / 81, (times)[0] + 0.25);
    while ((times)[0] < $end) { $x = 0.5 + 0.4 * sin(7 * $x + $_) for 1 .. 30000 }
    print "$item $x\n";
}
