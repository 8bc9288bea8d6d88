// Healthy: each rank integrates its own strata for the same time, then all add up.
#define OMPI_SKIP_MPICXX
#include <cmath>
#include <cstdio>
#include <mpi.h>
#include <random>
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::mt19937_64 rng(rank);
    std::normal_distribution<double> normal;
    double all[2];
    for (int step = 0; step < 40; step++) {
        double mine[2] = {};
        for (double end = MPI_Wtime() + 0.25; MPI_Wtime() < end; mine[1] += 20000)
            for (int i = 0; i < 20000; i++) mine[0] += std::cos(normal(rng));
        MPI_Allreduce(mine, all, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    std::printf("%g\n", all[0] / all[1]);
    MPI_Finalize();
}
