/* VRAM for the CUDA and HIP doubles. Its addresses fault on the CPU, as a GPU's do; copies go through an alias. */
#pragma once
#include "doubles.h"

#define GPUS 2
#define MAX_MAPPINGS 4096

enum origin { UNUSED, ALLOCATED, IMPORTED, CHUNK, MANAGED, PINNED };

struct mapping {
    enum origin origin;
    char *address, *alias;
    size_t length;
    int fd, gpu;
    bool shareable, accessible;
};

static struct mapping mappings[MAX_MAPPINGS];

static inline struct mapping *mapping_at(const void *address)
{
    for (struct mapping *m = mappings; m < mappings + MAX_MAPPINGS; m++)
        if (m->origin && (size_t) ((const char *) address - m->address) < m->length) return m;
    return NULL;
}

static inline int new_memory(size_t length)
{
    int fd = memfd_create("vram-double", MFD_CLOEXEC);
    DEMAND(ftruncate(fd, (off_t) length) == 0);
    return fd;
}

/* Takes the descriptor. With no address it chooses one. */
static inline struct mapping *add_mapping(enum origin origin, char *address, size_t length, int fd, int gpu)
{
    struct mapping *m = mappings;
    while (m->origin) DEMAND(++m < mappings + MAX_MAPPINGS);
    char *alias = fd < 0 ? address : mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    *m = (struct mapping){origin, address ?: reserve(length), alias, length, fd, gpu, false, origin != CHUNK};
    return m;
}

static inline bool remove_mapping(const void *address, enum origin origin)
{
    struct mapping *m = mapping_at(address);
    if (!m || m->address != address || m->origin != origin) return false;
    if (origin != PINNED) munmap(m->alias, m->length), close(m->fd);
    if (origin != PINNED && origin != CHUNK) munmap(m->address, m->length);
    m->origin = UNUSED;
    return true;
}

static inline bool is_vram(const void *address)
{
    struct mapping *m = mapping_at(address);
    return m && m->origin != PINNED;
}

/* Either end may be host memory, or span chunks. */
static inline void copy(char *to, const char *from, size_t length)
{
    while (length) {
        struct mapping *ends[] = {mapping_at(to), mapping_at(from)};
        const char *at[] = {to, from};
        size_t step = length;
        for (int i = 0; i < 2; i++) {
            if (!ends[i]) continue;
            size_t into = (size_t) (at[i] - ends[i]->address);
            DEMAND(ends[i]->accessible && (ends[i]->origin == CHUNK || length <= ends[i]->length - into));
            if (step > ends[i]->length - into) step = ends[i]->length - into;
            at[i] = ends[i]->alias + into;
        }
        memcpy((char *) at[0], at[1], step);
        to += step, from += step, length -= step;
    }
}

static inline void write_ipc_handle(char handle[64], const struct mapping *m)
{
    struct piece piece = {getpid(), m->fd, 0, m->length};
    memcpy(memset(handle, 0, 64), &piece, sizeof piece);
}

static inline struct mapping *open_ipc_handle(const char handle[64], int gpu)
{
    struct piece piece;
    memcpy(&piece, handle, sizeof piece);
    int fd = open_piece(&piece);
    return fd < 0 ? NULL : add_mapping(IMPORTED, NULL, piece.length, fd, gpu);
}

/* Returns -1 unless the whole range is this process's own VRAM, or chunks that it has mapped. */
static inline int export_dmabuf(const char *address, size_t length, size_t padding)
{
    struct dmabuf dmabuf = {DMABUF_MARK, padding ? 1 : 0, {{.length = padding}}};
    for (size_t done = 0; done < length; done += dmabuf.pieces[dmabuf.count++].length) {
        struct mapping *m = mapping_at(address + done);
        DEMAND(!m || m->origin != MANAGED);
        if (!m || (m->origin != CHUNK && (m->origin != ALLOCATED || done))) return -1;
        DEMAND(dmabuf.count < sizeof dmabuf.pieces / sizeof *dmabuf.pieces);
        size_t into = (size_t) (address + done - m->address), left = length - done;
        size_t to_last_page_end = m->length + -m->length % (size_t) getpagesize() - into;
        dmabuf.pieces[dmabuf.count] = (struct piece){getpid(), m->fd, into, left < to_last_page_end ? left : to_last_page_end};
    }
    int fd = memfd_create("dmabuf-double", MFD_CLOEXEC);
    DEMAND(write(fd, &dmabuf, sizeof dmabuf) == sizeof dmabuf && ftruncate(fd, (off_t) (padding + length)) == 0);
    return fd;
}
