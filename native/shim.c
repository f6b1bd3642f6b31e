/*
 * libfabric's inline calls, as symbols that JNA can bind. io.kvferry.fabric.Shim mirrors this file.
 *
 * Calls return a negative libfabric error when they fail. The library is not linked: kvf_load opens the one that the
 * operator chose. Only the library allocates its structs, so the headers may be older or newer than it is.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#define MAX_BATCH 64
#define NO_TAG (-1)

/* Room for a library whose struct has grown since these headers. */
#define PADDED(type) \
    struct {         \
        type it;     \
        char _[64];  \
    }

struct kvf_domain {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
};

/* One posted operation. Under FI_CONTEXT2 the provider owns its first 64 bytes until it completes. */
struct operation {
    struct fi_context2 context;
    int64_t tag;
    struct operation *next_free;
};

struct kvf_endpoint {
    struct kvf_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_eq *eq;
    struct fid_ep *ep;
    bool has_fd;
    int cq_fd;
    char failure[256];
    size_t depth;
    struct operation *free;
    struct operation operations[];
};

struct kvf_read {
    void *local;
    void *descriptor;
    uint64_t remote;
    uint64_t key;
    size_t length;
};

struct kvf_completion {
    int64_t tag;
    int64_t result; /* bytes received, or a negative error */
};

static struct {
    void *handle;
    __typeof__(fi_version) *version;
    __typeof__(fi_strerror) *strerror;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
} lib;

/* ---- The library ---- */

#define BIND(name) (lib.name = dlsym(lib.handle, "fi_" #name))

/* Returns NULL, or why the library cannot be used. */
const char *kvf_load(const char *path)
{
    lib.handle = dlopen(path, RTLD_NOW);
    bool usable = lib.handle && BIND(version) && BIND(strerror) && BIND(getinfo) && BIND(dupinfo) && BIND(freeinfo) &&
                  BIND(fabric);
    return usable ? NULL : dlerror();
}

const char *kvf_library_file(void)
{
    Dl_info where;
    return dladdr(lib.version, &where) ? where.dli_fname : "";
}

uint32_t kvf_header_version(void) { return FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION); }

uint32_t kvf_library_version(void) { return lib.version(); }

const char *kvf_strerror(int error) { return lib.strerror(-error); }

static char *copy_unless_empty(const char *text) { return *text ? strdup(text) : NULL; }

/* An empty string matches anything. With no `caps`, this lists all that every provider has. */
int kvf_find(uint32_t version, const char *provider, const char *fabric, const char *host, uint64_t caps,
             int threading, struct fi_info **found)
{
    if (!caps) return lib.getinfo(version, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, found);
    struct fi_info *hints = lib.dupinfo(NULL);
    if (!hints) return -FI_ENOMEM;
    hints->caps = caps;
    /* No completion data is ever sent, but on older NICs efa-direct offers RMA only with FI_RX_CQ_DATA. */
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_HMEM;
    hints->domain_attr->threading = (enum fi_threading) threading;
    hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->fabric_attr->prov_name = copy_unless_empty(provider);
    hints->fabric_attr->name = copy_unless_empty(fabric);
    int result = *host ? lib.getinfo(version, host, "0", FI_SOURCE, hints, found)
                       : lib.getinfo(version, NULL, NULL, 0, hints, found);
    lib.freeinfo(hints);
    return result;
}

/* Writes the fields that Java reads, in the order of Shim.Info, and returns the next entry. */
struct fi_info *kvf_describe(const struct fi_info *info, uint64_t out[7])
{
    out[0] = (uintptr_t) (info->fabric_attr->prov_name ?: "");
    out[1] = (uintptr_t) (info->domain_attr->name ?: "");
    out[2] = info->addr_format;
    out[3] = (unsigned) info->domain_attr->mr_mode;
    out[4] = info->ep_attr->max_msg_size;
    out[5] = info->tx_attr->size;
    out[6] = info->domain_attr->mr_cnt;
    return info->next;
}

void kvf_free(struct fi_info *found) { lib.freeinfo(found); }

/* fi_info lacks max_mr_size, so this asks the libibverbs that libfabric has loaded. Returns 0 if it cannot say. */
uint64_t kvf_max_region_bytes(const char *device)
{
    void **(*list)(int *) = dlsym(lib.handle, "ibv_get_device_list");
    void (*free_list)(void **) = dlsym(lib.handle, "ibv_free_device_list");
    const char *(*name_of)(void *) = dlsym(lib.handle, "ibv_get_device_name");
    void *(*open_device)(void *) = dlsym(lib.handle, "ibv_open_device");
    int (*close_device)(void *) = dlsym(lib.handle, "ibv_close_device");
    int (*query)(void *, void *) = dlsym(lib.handle, "ibv_query_device");
    struct {
        char fw_ver[64];
        uint64_t node_guid, sys_image_guid, max_mr_size, rest[64];
    } attributes = {0};
    void **devices = list ? list(NULL) : NULL;
    for (void **each = devices; each && *each; each++) {
        void *context = strcmp(name_of(*each), device) ? NULL : open_device(*each);
        if (context && query(context, &attributes)) attributes.max_mr_size = 0;
        if (context) close_device(context);
    }
    if (devices) free_list(devices);
    return attributes.max_mr_size;
}

/* ---- Domains and regions ---- */

#define STEP(name, call)               \
    do {                               \
        int result = (call);           \
        *failed_call = name;           \
        if (result < 0) return result; \
    } while (0)

/* Whether this fails or not, the caller closes what is left in `out`. */
int kvf_open_domain(const struct fi_info *info, struct kvf_domain **out, const char **failed_call)
{
    struct kvf_domain *d = *out = calloc(1, sizeof *d);
    STEP("fi_dupinfo", d && (d->info = lib.dupinfo(info)) ? 0 : -FI_ENOMEM);
    STEP("fi_fabric", lib.fabric(d->info->fabric_attr, &d->fabric, NULL));
    STEP("fi_domain", fi_domain(d->fabric, d->info, &d->domain, NULL));
    return 0;
}

void kvf_close_domain(struct kvf_domain *d)
{
    if (!d) return;
    if (d->domain) fi_close(&d->domain->fid);
    if (d->fabric) fi_close(&d->fabric->fid);
    if (d->info) lib.freeinfo(d->info);
    free(d);
}

/* With a descriptor, `address` is only the name of the byte at `fd_offset`. Writes the handle, key and descriptor. */
int kvf_register(struct kvf_domain *d, char *address, size_t length, int fd, uint64_t fd_offset, uint64_t access,
                 int iface, int ordinal, uint64_t wanted_key, uint64_t out[3])
{
    struct iovec iov = {address, length};
    PADDED(struct fi_mr_attr) attr = {.it = {.mr_iov = &iov, .iov_count = 1, .access = access}};
    attr.it.requested_key = wanted_key;
    attr.it.iface = (enum fi_hmem_iface) iface;
    attr.it.device.cuda = ordinal; /* A union: this is device.rocr too. */
    uint64_t flags = 0;
#ifdef FI_MR_DMABUF
    struct fi_mr_dmabuf dmabuf = {.fd = fd, .offset = fd_offset, .len = length, .base_addr = address - fd_offset};
    if (fd >= 0) attr.it.dmabuf = &dmabuf, flags = FI_MR_DMABUF;
#else
    if (fd >= 0 || fd_offset) return -FI_ENOSYS;
#endif
    struct fid_mr *mr;
    int result = fi_mr_regattr(d->domain, &attr.it, flags, &mr);
    if (result) return -abs(result);
    out[0] = (uintptr_t) mr;
    out[1] = fi_mr_key(mr);
    out[2] = (uintptr_t) fi_mr_desc(mr);
    return 0;
}

int kvf_deregister(struct fid_mr *mr) { return fi_close(&mr->fid); }

/* ---- Endpoints ---- */

/* Options go between this and kvf_enable. Whether this fails or not, the caller closes what is left in `out`. */
int kvf_open(struct kvf_domain *d, size_t depth, int with_eq, int with_fd, struct kvf_endpoint **out,
             const char **failed_call)
{
    struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
    struct fi_eq_attr eq_attr = {.wait_obj = FI_WAIT_NONE};
    struct fi_cq_attr waiting = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    struct fi_cq_attr polling = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE};
    struct kvf_endpoint *e = *out = calloc(1, sizeof *e + depth * sizeof(struct operation));
    STEP("calloc", e ? 0 : -FI_ENOMEM);
    *e = (struct kvf_endpoint){.domain = d, .depth = depth, .cq_fd = -1};
    for (size_t i = 0; i < depth; i++) {
        e->operations[i] = (struct operation){.tag = NO_TAG, .next_free = e->free};
        e->free = &e->operations[i];
    }
    STEP("fi_av_open", fi_av_open(d->domain, &av_attr, &e->av, NULL));
    /* Older efa providers have no wait objects. */
    e->has_fd = with_fd && fi_cq_open(d->domain, &waiting, &e->cq, NULL) == 0;
    if (!e->has_fd) STEP("fi_cq_open", (e->cq = NULL, fi_cq_open(d->domain, &polling, &e->cq, NULL)));
    STEP("fi_endpoint", fi_endpoint(d->domain, d->info, &e->ep, NULL));
    STEP("fi_ep_bind", fi_ep_bind(e->ep, &e->av->fid, 0));
    STEP("fi_ep_bind", fi_ep_bind(e->ep, &e->cq->fid, FI_TRANSMIT | FI_RECV));
    if (with_eq) {
        STEP("fi_eq_open", fi_eq_open(d->fabric, &eq_attr, &e->eq, NULL));
        STEP("fi_ep_bind", fi_ep_bind(e->ep, &e->eq->fid, 0));
    }
    return 0;
}

int kvf_set_option(struct kvf_endpoint *e, int option, const void *value, size_t length)
{
    return fi_setopt(&e->ep->fid, FI_OPT_ENDPOINT, option, value, length);
}

int kvf_get_option(struct kvf_endpoint *e, int option, void *value, size_t length)
{
    return fi_getopt(&e->ep->fid, FI_OPT_ENDPOINT, option, value, &length);
}

int kvf_enable(struct kvf_endpoint *e)
{
    int result = fi_enable(e->ep);
    if (result < 0) return result;
    if (e->has_fd && fi_control(&e->cq->fid, FI_GETWAIT, &e->cq_fd) < 0) e->cq_fd = -1;
    return 0;
}

/* Once this succeeds, the provider touches none of the endpoint's buffers. If it fails, nothing may be freed. */
int kvf_close(struct kvf_endpoint *e)
{
    if (!e) return 0;
    int result = e->ep ? fi_close(&e->ep->fid) : 0;
    if (result) return -abs(result);
    if (e->eq) fi_close(&e->eq->fid);
    if (e->cq) fi_close(&e->cq->fid);
    if (e->av) fi_close(&e->av->fid);
    free(e);
    return 0;
}

/* Returns the length of the endpoint's address. */
int kvf_name(struct kvf_endpoint *e, void *name, size_t capacity)
{
    int result = fi_getname(&e->ep->fid, name, &capacity);
    return result < 0 ? result : (int) capacity;
}

/* Returns the number by which other calls know that address. */
int64_t kvf_insert(struct kvf_endpoint *e, const void *name)
{
    fi_addr_t peer;
    int inserted = fi_av_insert(e->av, name, 1, &peer, 0, NULL);
    return inserted == 1 ? (int64_t) peer : inserted < 0 ? inserted : -FI_EADDRNOTAVAIL;
}

int kvf_remove(struct kvf_endpoint *e, fi_addr_t peer) { return fi_av_remove(e->av, &peer, 1, 0); }

/* ---- Moving bytes ---- */

/* The first free operation was offered to the provider: it is taken if the provider accepted it. */
static int take(struct kvf_endpoint *e, ssize_t posted, int tag)
{
    if (posted) return -abs((int) posted);
    e->free->tag = tag;
    e->free = e->free->next_free;
    return 0;
}

/* Returns its tag. A provider reports errors of its own under contexts that are not ours. */
static int64_t give_back(struct kvf_endpoint *e, void *context)
{
    struct operation *operation = context;
    if ((uintptr_t) context - (uintptr_t) e->operations >= e->depth * sizeof *operation) return NO_TAG;
    int64_t tag = operation->tag;
    if (tag != NO_TAG) {
        *operation = (struct operation){.tag = NO_TAG, .next_free = e->free};
        e->free = operation;
    }
    return tag;
}

int kvf_send(struct kvf_endpoint *e, const void *buffer, size_t length, void *descriptor, fi_addr_t peer, int tag)
{
    return take(e, e->free ? fi_send(e->ep, buffer, length, descriptor, peer, e->free) : -FI_EAGAIN, tag);
}

int kvf_receive(struct kvf_endpoint *e, void *buffer, size_t length, void *descriptor, int tag)
{
    return take(e, e->free ? fi_recv(e->ep, buffer, length, descriptor, FI_ADDR_UNSPEC, e->free) : -FI_EAGAIN, tag);
}

/* Returns how many it posted. With `one_doorbell`, all but the last that fits the queue carry FI_MORE. */
int kvf_read(struct kvf_endpoint *e, struct kvf_read *reads, int count, fi_addr_t peer, int tag, int one_doorbell)
{
    int posted = 0;
    for (struct kvf_read *r = reads; posted < count && e->free; r++, posted++) {
        struct iovec local = {r->local, r->length};
        struct fi_rma_iov remote = {r->remote, r->length, r->key};
        struct fi_msg_rma message = {&local, &r->descriptor, 1, peer, &remote, 1, e->free, 0};
        bool more = one_doorbell && posted + 1 < count && e->free->next_free;
        int result = take(e, fi_readmsg(e->ep, &message, FI_COMPLETION | (more ? FI_MORE : 0)), tag);
        if (result == -FI_EAGAIN) break;
        if (result) return result;
    }
    return posted;
}

/* Takes back each receive that no message has matched. Returns how many operations kvf_poll has yet to report. */
int kvf_cancel(struct kvf_endpoint *e)
{
    int open = 0;
    for (struct operation *operation = e->operations; operation < e->operations + e->depth; operation++)
        if (operation->tag != NO_TAG) fi_cancel(&e->ep->fid, operation), open++;
    return open;
}

static int take_failure(struct kvf_endpoint *e, struct kvf_completion *out)
{
    PADDED(struct fi_cq_err_entry) failed = {0};
    char detail[128] = "";
    ssize_t count = fi_cq_readerr(e->cq, &failed.it, 0);
    if (count != 1) return (int) count;
    int error = abs(failed.it.err ?: FI_EOTHER);
    const char *said = fi_cq_strerror(e->cq, failed.it.prov_errno, failed.it.err_data, detail, sizeof detail - 1);
    snprintf(e->failure, sizeof e->failure, "%s (%s)", lib.strerror(error), said ?: "");
    *out = (struct kvf_completion){give_back(e, failed.it.op_context), -error};
    return 1;
}

static int take_event(struct kvf_endpoint *e, struct kvf_completion *out)
{
    PADDED(struct fi_eq_err_entry) failed = {0};
    if (fi_eq_readerr(e->eq, &failed.it, 0) <= 0) return 0;
    int error = abs(failed.it.err ?: FI_EOTHER);
    snprintf(e->failure, sizeof e->failure, "%s (provider error %d)", lib.strerror(error), failed.it.prov_errno);
    *out = (struct kvf_completion){NO_TAG, -error};
    return 1;
}

/* Makes progress, and returns how many completions it wrote. A failed one comes alone; kvf_failure has its cause. */
int kvf_poll(struct kvf_endpoint *e, struct kvf_completion out[MAX_BATCH])
{
    struct fi_cq_msg_entry entries[MAX_BATCH];
    ssize_t count = fi_cq_read(e->cq, entries, MAX_BATCH);
    for (ssize_t i = 0; i < count; i++)
        out[i] = (struct kvf_completion){give_back(e, entries[i].op_context), (int64_t) entries[i].len};
    if (count == -FI_EAVAIL) count = take_failure(e, out);
    if (count == -FI_EAGAIN) count = e->eq ? take_event(e, out) : 0;
    return (int) count;
}

const char *kvf_failure(struct kvf_endpoint *e) { return e->failure; }

/* ---- Sleeping ---- */

int kvf_open_doorbell(void)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

void kvf_ring(int doorbell) { eventfd_write(doorbell, 1); }

void kvf_close_doorbell(int doorbell) { close(doorbell); }

/* Sleeps until kvf_poll may have work on one of the endpoints, the doorbell rings, or the time is up. */
int kvf_wait(int doorbell, struct kvf_endpoint **endpoints, size_t count, int timeout_ms)
{
    struct pollfd fds[count + 1];
    eventfd_t rings;
    for (size_t i = 0; i < count; i++) {
        struct kvf_endpoint *e = endpoints[i];
        struct fid *cq = &e->cq->fid;
        int result = e->cq_fd < 0 ? -FI_ENOSYS : fi_trywait(e->domain->fabric, &cq, 1);
        if (result == -FI_EAGAIN) return 0;
        /* A queue that cannot wake its thread is looked at every millisecond. */
        if (result < 0 && timeout_ms > 1) timeout_ms = 1;
        fds[i] = (struct pollfd){.fd = result < 0 ? -1 : e->cq_fd, .events = POLLIN};
    }
    fds[count] = (struct pollfd){.fd = doorbell, .events = POLLIN};
    if (poll(fds, count + 1, timeout_ms) < 0) return errno == EINTR ? 0 : -errno;
    if (fds[count].revents) eventfd_read(doorbell, &rings);
    return 0;
}
