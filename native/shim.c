/*
 * libfabric's inline calls, as symbols that JNA can bind. io.kvferry.fabric.Shim mirrors this file.
 *
 * Calls return a negative libfabric error when they fail. The library is not linked: kvf_load opens the one that the
 * operator chose. Only the library allocates its structs, so the headers may be older or newer than it is.
 */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#define MAX_BATCH 64

struct kvf_endpoint {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
    int cq_fd;
    int wake_fd;
};

struct kvf_completion {
    uint64_t context;
    int64_t result; /* bytes received, or a negative error */
};

static struct {
    __typeof__(fi_version) *version;
    __typeof__(fi_strerror) *strerror;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
} lib;

#define BIND(handle, name) (lib.name = dlsym(handle, "fi_" #name))

/* Returns NULL, or why the library cannot be used. */
const char *kvf_load(const char *path)
{
    void *handle = dlopen(path, RTLD_NOW);
    if (handle && BIND(handle, version) && BIND(handle, strerror) && BIND(handle, getinfo) && BIND(handle, dupinfo) &&
        BIND(handle, freeinfo) && BIND(handle, fabric))
        return NULL;
    return dlerror();
}

uint32_t kvf_header_version(void) { return FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION); }

uint32_t kvf_library_version(void) { return lib.version(); }

const char *kvf_strerror(int error) { return lib.strerror(-error); }

/* Once this returns, the provider touches none of the endpoint's buffers. */
void kvf_close(struct kvf_endpoint *e)
{
    if (e->ep) fi_close(&e->ep->fid);
    if (e->cq) fi_close(&e->cq->fid);
    if (e->av) fi_close(&e->av->fid);
    if (e->domain) fi_close(&e->domain->fid);
    if (e->fabric) fi_close(&e->fabric->fid);
    if (e->info) lib.freeinfo(e->info);
    if (e->wake_fd >= 0) close(e->wake_fd);
    free(e);
}

static int find(uint32_t version, const char *provider, const char *host, struct fi_info **info)
{
    struct fi_info *hints = lib.dupinfo(NULL);
    if (!hints) return -FI_ENOMEM;
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->fabric_attr->prov_name = strdup(provider);
    int result = lib.getinfo(version, host, "0", FI_SOURCE, hints, info);
    lib.freeinfo(hints);
    return result;
}

#define STEP(name, call)                \
    if ((result = (call)) < 0) {        \
        *failed_call = name;            \
        kvf_close(e);                   \
        return result;                  \
    }

/* Opens a message endpoint on `host`, in a domain of its own, so that its thread shares no lock with another. */
int kvf_open(uint32_t version, const char *provider, const char *host, struct kvf_endpoint **out,
             const char **failed_call)
{
    struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
    struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    struct kvf_endpoint *e = calloc(1, sizeof *e);
    int result;
    *failed_call = "calloc";
    if (!e) return -FI_ENOMEM;

    STEP("eventfd", (e->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ? -errno : 0)
    STEP("fi_getinfo", find(version, provider, host, &e->info))
    STEP("fi_fabric", lib.fabric(e->info->fabric_attr, &e->fabric, NULL))
    STEP("fi_domain", fi_domain(e->fabric, e->info, &e->domain, NULL))
    STEP("fi_av_open", fi_av_open(e->domain, &av_attr, &e->av, NULL))
    STEP("fi_cq_open", fi_cq_open(e->domain, &cq_attr, &e->cq, NULL))
    STEP("fi_endpoint", fi_endpoint(e->domain, e->info, &e->ep, NULL))
    STEP("fi_ep_bind", fi_ep_bind(e->ep, &e->av->fid, 0))
    STEP("fi_ep_bind", fi_ep_bind(e->ep, &e->cq->fid, FI_TRANSMIT | FI_RECV))
    STEP("fi_enable", fi_enable(e->ep))
    STEP("fi_control", fi_control(&e->cq->fid, FI_GETWAIT, &e->cq_fd))
    *out = e;
    return 0;
}

/* Returns the length of the endpoint's address. */
int kvf_name(struct kvf_endpoint *e, void *name, size_t capacity)
{
    int result = fi_getname(&e->ep->fid, name, &capacity);
    return result < 0 ? result : (int) capacity;
}

/* Returns the number by which kvf_send knows that address. */
int64_t kvf_insert(struct kvf_endpoint *e, const void *name)
{
    fi_addr_t peer;
    int inserted = fi_av_insert(e->av, name, 1, &peer, 0, NULL);
    return inserted == 1 ? (int64_t) peer : inserted < 0 ? inserted : -FI_EADDRNOTAVAIL;
}

int kvf_send(struct kvf_endpoint *e, const void *buffer, size_t length, fi_addr_t peer, void *context)
{
    return (int) fi_send(e->ep, buffer, length, NULL, peer, context);
}

int kvf_receive(struct kvf_endpoint *e, void *buffer, size_t length, void *context)
{
    return (int) fi_recv(e->ep, buffer, length, NULL, FI_ADDR_UNSPEC, context);
}

/* Makes progress, and returns how many completions it wrote. */
int kvf_poll(struct kvf_endpoint *e, struct kvf_completion *out, size_t capacity)
{
    struct fi_cq_msg_entry entries[MAX_BATCH];
    ssize_t count = fi_cq_read(e->cq, entries, capacity < MAX_BATCH ? capacity : MAX_BATCH);
    if (count == -FI_EAVAIL) {
        /* The padding is for a library whose struct has grown since these headers. */
        struct {
            struct fi_cq_err_entry entry;
            char padding[64];
        } failed = {0};
        count = fi_cq_readerr(e->cq, &failed.entry, 0);
        if (count == 1)
            out[0] = (struct kvf_completion){(uintptr_t) failed.entry.op_context, -labs(failed.entry.err ?: FI_EOTHER)};
    } else {
        for (ssize_t i = 0; i < count; i++)
            out[i] = (struct kvf_completion){(uintptr_t) entries[i].op_context, (int64_t) entries[i].len};
    }
    return count == -FI_EAGAIN ? 0 : (int) count;
}

/* Sleeps until kvf_poll may have work, kvf_wake is called, or the time is up. */
int kvf_wait(struct kvf_endpoint *e, int timeout_ms)
{
    struct fid *cq = &e->cq->fid;
    struct pollfd fds[] = {{.fd = e->cq_fd, .events = POLLIN}, {.fd = e->wake_fd, .events = POLLIN}};
    eventfd_t wakes;
    int result = fi_trywait(e->fabric, &cq, 1);
    if (result < 0) return result == -FI_EAGAIN ? 0 : result;
    if (poll(fds, 2, timeout_ms) < 0) return errno == EINTR ? 0 : -errno;
    if (fds[1].revents) eventfd_read(e->wake_fd, &wakes);
    return 0;
}

/* The only call that another thread may make. */
void kvf_wake(struct kvf_endpoint *e) { eventfd_write(e->wake_fd, 1); }
