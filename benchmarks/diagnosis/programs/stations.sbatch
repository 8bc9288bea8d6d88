#!/bin/bash
# True cause: every row is its own transaction, so the loader waits for the disk to sync several times a row.
#SBATCH -c 2 -t 3
sqlite3 weather.db 'CREATE TABLE IF NOT EXISTS readings (station, value)'
awk 'BEGIN { for (i = 0; i < 1000; i++) printf "INSERT INTO readings VALUES (%d, %f);\n", i % 40, rand() }' > rows.sql
SECONDS=0
while ((SECONDS < 9)); do
    sqlite3 weather.db < rows.sql
done
