// True cause: both threads hold the histogram's mutex while they simulate, so only one runs at a time.
#include <cmath>
#include <cstdio>
#include <ctime>
#include <mutex>
#include <random>
#include <thread>
#include <vector>
std::mutex histogram_mutex;
long histogram[64];
static double deposit(std::mt19937 &rng) {
    std::exponential_distribution<double> path(1);
    double energy = 0;
    for (int i = 0; i < 400000; i++) energy += std::sqrt(path(rng));
    return energy;
}
int main(int, char **argv) {
    std::vector<std::thread> threads;
    for (int t = 0; t < std::atoi(argv[1]); t++)
        threads.emplace_back([t] {
            std::mt19937 rng(t);
            while (std::clock() < 10 * CLOCKS_PER_SEC) {
                std::lock_guard<std::mutex> guard(histogram_mutex);
                histogram[long(deposit(rng)) % 64]++;
            }
        });
    for (auto &thread : threads) thread.join();
    std::printf("%ld\n", histogram[0]);
}
