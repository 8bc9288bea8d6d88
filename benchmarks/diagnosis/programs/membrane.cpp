// True cause: run with 96 threads on 2 CPUs, each short step costs far more in switching than in arithmetic.
#include <cmath>
#include <cstdio>
#include <omp.h>
#include <vector>
int main() {
    const int n = 20000;
    std::vector<double> u(n), v(n);
    for (int i = 0; i < n; i++) u[i] = std::sin(i * 0.01);
    long steps = 0;
    for (double start = omp_get_wtime(); omp_get_wtime() - start < 10; steps++) {
#pragma omp parallel for
        for (int i = 1; i < n - 1; i++) v[i] += 0.1 * (u[i - 1] - 2 * u[i] + u[i + 1] - 0.01 * std::sin(u[i]));
#pragma omp parallel for
        for (int i = 1; i < n - 1; i++) u[i] += 0.1 * v[i];
    }
    std::printf("%ld steps, %g\n", steps, u[9]);
}
