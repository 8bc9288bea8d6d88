/* Stands in for NVIDIA's library. Of four GPUs, number n is (n + 1) * 20% busy and holds n + 1 GiB.
   On each, the process in the file "gpu-pid" has 7% and 100 MiB of that. Handle 9 is a MIG slice. */
#include <stdio.h>
#include <string.h>

enum { NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, SLICE = 9 };
struct user { unsigned pid; unsigned long long bytes; unsigned instances[2]; };
struct sample { unsigned pid; unsigned long long time; unsigned busy, others[3]; };

static unsigned user_pid(void) {
    unsigned pid = 1;
    FILE *file = fopen("gpu-pid", "r");
    if (file) { fscanf(file, "%u", &pid); fclose(file); }
    return pid;
}

int nvmlInitWithFlags(int flags) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 4; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) { *gpu = index + 1; return 0; }
int nvmlDeviceGetHandleByUUID(char *uuid, long *gpu) { *gpu = SLICE; return 0; }
int nvmlDeviceGetName(long gpu, char *name, unsigned size) { strcpy(name, "Mock"); return 0; }
int nvmlDeviceGetMemoryInfo(long gpu, long *m) { m[0] = 10L << 30; m[2] = gpu << 30; return 0; }

int nvmlDeviceGetUtilizationRates(long gpu, unsigned *rates) {
    rates[0] = gpu * 20;
    return gpu == SLICE ? NOT_SUPPORTED : 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long gpu, unsigned *count, struct user *users) {
    *count = 1;
    if (!users) return INSUFFICIENT_SIZE;
    users->pid = user_pid();
    users->bytes = 100 << 20;
    return 0;
}

int nvmlDeviceGetProcessUtilization(long gpu, struct sample *samples, unsigned *count, long since) {
    *count = 1;
    if (!samples) return INSUFFICIENT_SIZE;
    *samples = (struct sample){user_pid(), since + 1, 7};
    return 0;
}
