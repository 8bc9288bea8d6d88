// True cause: particles are split by position, so one thread gets the dense core and the other idles at the barrier.
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#define N 4000
static double x[N], f[N];
static pthread_barrier_t barrier;
static int finished;
static void *slab(void *arg) {
    long id = (long)arg;
    while (!finished) {
        for (int i = id * N / 2; i < (id + 1) * N / 2; i++) {
            int neighbours = i < N / 2 ? N / 8 : N;
            for (int j = 0; j < neighbours; j++) f[i] += (x[j] - x[i]) * pow(0.01 + fabs(x[j] - x[i]), -2.9);
        }
        if (pthread_barrier_wait(&barrier)) finished = clock() > 11 * CLOCKS_PER_SEC;
        pthread_barrier_wait(&barrier);
    }
    return 0;
}
int main(void) {
    pthread_t threads[2];
    for (int i = 0; i < N; i++) x[i] = log(1 + i);
    pthread_barrier_init(&barrier, 0, 2);
    for (long t = 0; t < 2; t++) pthread_create(&threads[t], 0, slab, (void *)t);
    for (int t = 0; t < 2; t++) pthread_join(threads[t], 0);
    printf("%g\n", f[7]);
}
