// The serial MPI library that simulation codes ship for builds without MPI.
#include <string.h>
int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Comm_rank(int comm, int *rank) { return *rank = 0; }
int MPI_Comm_size(int comm, int *size) { *size = 1; return 0; }
int MPI_Allreduce(void *in, void *out, int n, int type, int op, int comm) { memcpy(out, in, n * 8); return 0; }
int MPI_Finalize(void) { return 0; }
