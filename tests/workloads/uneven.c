/* Workers with uneven shares, under OpenMP or, with -DMPI, as ranks. It prints the CPU seconds
   that went into work, by each thread's own clock. The arguments are the number of steps, and the
   milliseconds a step of the first worker and of each other. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#ifdef MPI
#include <mpi.h>
#else
#include <omp.h>
#endif

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((noinline)) double crunch(double milliseconds) {
    double start = cpu_seconds(), spent;
    volatile double x = 1;
    while ((spent = cpu_seconds() - start) < milliseconds / 1000)
        for (int i = 0; i < 50000; i++) x = x * 0.5 + 1;
    return spent;
}

int main(int argc, char **argv) {
    int steps = atoi(argv[1]);
    double first = atof(argv[2]), others = atof(argv[3]), worked = 0;
#ifdef MPI
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double spun = 0;
    for (int step = 0; step < steps; step++) {
        double mine = crunch(rank ? others : first), all, start = cpu_seconds();
        MPI_Allreduce(&mine, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        spun += cpu_seconds() - start;
        worked += mine;
    }
    printf("worked %f spun %f\n", worked, spun);
    MPI_Finalize();
#else
    double before = clock();
    for (int step = 0; step < steps; step++) {
#pragma omp parallel reduction(+ : worked)
        worked += crunch(omp_get_thread_num() ? others : first);
    }
    printf("worked %f spun %f\n", worked, (clock() - before) / CLOCKS_PER_SEC - worked);
#endif
}
