// True cause: linked to a serial MPI library that ignores PMI, so both tasks are rank 0 of 1 and do all the work.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
int MPI_Init(int *, char ***), MPI_Comm_rank(int, int *), MPI_Comm_size(int, int *), MPI_Finalize(void);
int MPI_Allreduce(void *, void *, int, int, int, int);
static int spin[4096];
int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(0, &rank);
    MPI_Comm_size(0, &size);
    printf("Running on %d MPI processes; this is rank %d\n", size, rank);
    fflush(stdout);
    for (int replica = rank; replica < 10; replica += size) {
        double mine = 0, all;
        srand48(replica);
        for (int i = 0; i < 4096; i++) spin[i] = 1;
        for (clock_t end = clock() + 0.95 * CLOCKS_PER_SEC; clock() < end;)
            for (int k = 0; k < 200000; k++) {
                int i = lrand48() % 4096;
                if (drand48() < exp(-0.8 * spin[i] * (spin[(i + 1) % 4096] + spin[(i + 4095) % 4096]))) spin[i] *= -1;
            }
        for (int i = 0; i < 4096; i++) mine += spin[i];
        MPI_Allreduce(&mine, &all, 1, 0, 0, 0);
    }
    return MPI_Finalize();
}
