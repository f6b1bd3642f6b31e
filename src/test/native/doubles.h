/* What the test doubles share: how they complain, and what their stand-in for a dmabuf holds. */
#pragma once
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A call that the real library would let through to corrupt memory, hang or crash ends the process here. */
#define DEMAND(condition)                                                                       \
    do {                                                                                        \
        if (!(condition)) {                                                                     \
            fprintf(stderr, "%s:%d: contract broken: %s\n", __FILE__, __LINE__, #condition);    \
            abort();                                                                            \
        }                                                                                       \
    } while (0)

static pthread_mutex_t big_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static inline void unlock(int *unused) { (void) unused, pthread_mutex_unlock(&big_lock); }
#define LOCKED __attribute__((cleanup(unlock), unused)) int held = pthread_mutex_lock(&big_lock)

/* Part of some process's memfd. */
struct piece {
    int pid, fd;
    size_t offset, length;
};

#define DMABUF_MARK 0x646d616275663221

/* The start of a file that is as long as the memory which its pieces name. A piece with no pid is padding. */
struct dmabuf {
    uint64_t mark;
    size_t count;
    struct piece pieces[160];
};

static inline int open_piece(const struct piece *piece)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", piece->pid, piece->fd);
    return open(path, O_RDWR | O_CLOEXEC);
}

static inline char *reserve(size_t length)
{
    return mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
