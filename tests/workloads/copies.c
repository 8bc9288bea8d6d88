/* Tasks that are copies of each other, or only look so. It takes a file, and works for a while.
   With no flag it reads the file. -DWRITES writes it, -DOWN_FILE adds the rank to its name,
   -DSHARE=EXPRESSION picks its lines, -DQUEUE takes a lock, -DTALKS has a socket, -DMPI has MPI. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <time.h>
#ifdef MPI
#include <mpi.h>
#endif
#ifdef IN_LIBRARY
int my_share(void) { return atoi(getenv("SLURM_PROCID")); }
#else
int my_share(void);

int main(int argc, char **argv) {
    char name[200];
    volatile double x = 1;
    snprintf(name, sizeof name, "%s", argv[1]);
#ifdef MPI
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("size %d\n", size);
#endif
#ifdef OWN_FILE
    snprintf(name, sizeof name, "%s%s", argv[1], getenv("SLURM_PROCID"));
#endif
#ifdef SHARE
    x = SHARE;
#endif
#ifdef TALKS
    socket(AF_UNIX, SOCK_STREAM, 0);
#endif
#ifdef WRITES
    FILE *file = fopen(name, "w");
    fputs("results\n", file);
#else
    FILE *file = fopen(name, "r");
    x += fgetc(file);
#endif
#ifdef QUEUE
    flock(fileno(file), LOCK_EX);
    flock(fileno(file), LOCK_UN);
#endif
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do {
        for (int i = 0; i < 100000; i++) x = x * 0.5 + 1;
        clock_gettime(CLOCK_MONOTONIC, &now);
    } while (now.tv_sec - start.tv_sec + (now.tv_nsec - start.tv_nsec) / 1e9 < 1.5);
#ifdef MPI
    MPI_Finalize();
#endif
}
#endif
