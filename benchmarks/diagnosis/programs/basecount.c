// True cause: one read() system call for each byte, so the time goes to the kernel.
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv) {
    int fd = open(argv[1], O_RDONLY);
    long found = 0;
    char base;
    while (clock() < 9.5 * CLOCKS_PER_SEC)
        for (int i = 0; i < 100000; i++)
            if (read(fd, &base, 1) == 1) found += base == argv[2][0];
            else lseek(fd, 0, SEEK_SET);
    printf("%ld\n", found);
}
