# Writes 12 MB of random reads.
head -c 9000000 /dev/urandom | base64 -w 100 | tr 'A-Za-z0-9+/' "$(printf 'ACGT%.0s' {1..16})" > reads.txt
