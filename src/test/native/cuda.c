/*
 * A double of libcuda, built against NVIDIA's header, so a wrong constant, field or symbol in a caller shows. It keeps
 * to what an H100 does: VMM memory has a null context, and an importer cannot export an ordinary allocation.
 */
#include "vram.h"

#include <cuda.h>

#define CHUNK_STEP (2 << 20)
#define UNLESS(condition, error) \
    if (!(condition)) return CUDA_ERROR_##error
#define IN_CONTEXT \
    LOCKED;        \
    UNLESS(stack[depth], INVALID_CONTEXT)

struct CUctx_st {
    int retained;
};

struct chunk {
    int fd;
    bool shareable;
};

static struct CUctx_st contexts[GPUS];
static __thread CUcontext stack[16];
static __thread int depth;
static struct {
    CUdeviceptr start;
    size_t size;
} reservations[MAX_MAPPINGS];

/* Tests set these. */
int cuda_double_fails_queries, cuda_double_fails_exports, cuda_double_fails_flushes, cuda_double_is_unordered;
int cuda_double_flushes;

static int current_gpu(void) { return (int) (stack[depth] - contexts); }

static struct mapping *at(CUdeviceptr address) { return mapping_at((void *) address); }

CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = error == CUDA_ERROR_INVALID_VALUE     ? "CUDA_ERROR_INVALID_VALUE"
            : error == CUDA_ERROR_INVALID_CONTEXT ? "CUDA_ERROR_INVALID_CONTEXT"
            : error == CUDA_ERROR_NOT_SUPPORTED   ? "CUDA_ERROR_NOT_SUPPORTED"
                                                  : "CUDA_ERROR_UNKNOWN";
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int *count) { return *count = GPUS, CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    UNLESS(ordinal >= 0 && ordinal < GPUS, INVALID_DEVICE);
    return *device = ordinal, CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) { return memset(uuid, 0xa0 + device, 16), CUDA_SUCCESS; }

CUresult cuDeviceGetPCIBusId(char *text, int capacity, CUdevice device)
{
    return snprintf(text, (size_t) capacity, "0000:%02X:00.0", 0x5a + device), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    DEMAND(device < GPUS);
    if (attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS)
        *value = CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
    else if (attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING)
        *value = cuda_double_is_unordered ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE
                                          : CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
    else {
        DEMAND(attribute == CU_DEVICE_ATTRIBUTE_MAX_PITCH);
        *value = INT32_MAX;
    }
    return CUDA_SUCCESS;
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target, CUflushGPUDirectRDMAWritesScope scope)
{
    IN_CONTEXT;
    DEMAND(target == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX);
    DEMAND(scope == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);
    UNLESS(!cuda_double_fails_flushes, UNKNOWN);
    return cuda_double_flushes++, CUDA_SUCCESS;
}

/* ---- Contexts ---- */

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    LOCKED;
    return contexts[device].retained++, *context = &contexts[device], CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    LOCKED;
    DEMAND(contexts[device].retained-- > 0);
    return CUDA_SUCCESS;
}

int cuda_double_retains(int device) { return contexts[device].retained; }

CUresult cuCtxGetCurrent(CUcontext *context) { return *context = stack[depth], CUDA_SUCCESS; }

CUresult cuCtxSetCurrent(CUcontext context) { return stack[depth] = context, CUDA_SUCCESS; }

CUresult cuCtxPushCurrent(CUcontext context)
{
    DEMAND(context && context->retained && depth < 15);
    return stack[++depth] = context, CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    DEMAND(depth > 0);
    return *context = stack[depth--], CUDA_SUCCESS;
}

/* ---- Ordinary memory ---- */

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    IN_CONTEXT;
    *address = (CUdeviceptr) add_mapping(ALLOCATED, NULL, size, new_memory(size), current_gpu())->address;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    IN_CONTEXT;
    DEMAND(flags == CU_MEM_ATTACH_GLOBAL);
    *address = (CUdeviceptr) add_mapping(MANAGED, NULL, size, new_memory(size), current_gpu())->address;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    IN_CONTEXT;
    UNLESS(remove_mapping((void *) address, ALLOCATED) || remove_mapping((void *) address, MANAGED), INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t size)
{
    IN_CONTEXT;
    DEMAND(at(address)->length == size);
    return memset(at(address)->alias, value, size), CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags)
{
    IN_CONTEXT;
    DEMAND(flags == CU_MEMHOSTREGISTER_PORTABLE);
    UNLESS(!mapping_at(address), HOST_MEMORY_ALREADY_REGISTERED);
    return add_mapping(PINNED, address, size, -1, current_gpu()), CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address)
{
    IN_CONTEXT;
    UNLESS(remove_mapping(address, PINNED), HOST_MEMORY_NOT_REGISTERED);
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    IN_CONTEXT;
    UNLESS(at(address) && at(address)->origin == ALLOCATED, INVALID_VALUE);
    return write_ipc_handle(handle->reserved, at(address)), CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    IN_CONTEXT;
    DEMAND(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    struct mapping *m = open_ipc_handle(handle.reserved, current_gpu());
    UNLESS(m, INVALID_VALUE);
    return *address = (CUdeviceptr) m->address, CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    IN_CONTEXT;
    UNLESS(!getenv("CUDA_DOUBLE_FAILS_IPC_CLOSES"), UNKNOWN);
    UNLESS(remove_mapping((void *) address, IMPORTED), INVALID_VALUE);
    return CUDA_SUCCESS;
}

/* ---- VMM ---- */

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wanted, unsigned long long flags)
{
    LOCKED;
    UNLESS(size && size % CHUNK_STEP == 0 && !alignment && !wanted && !flags, INVALID_VALUE);
    int i = 0;
    while (reservations[i].size) DEMAND(++i < MAX_MAPPINGS);
    reservations[i].size = size;
    return *address = reservations[i].start = (CUdeviceptr) reserve(size), CUDA_SUCCESS;
}

static int reservation_at(CUdeviceptr address)
{
    int i = 0;
    while (address - reservations[i].start >= reservations[i].size) DEMAND(++i < MAX_MAPPINGS);
    return i;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    LOCKED;
    DEMAND(!at(address) && reservations[reservation_at(address)].size == size);
    reservations[reservation_at(address)].size = 0;
    return munmap((void *) address, size), CUDA_SUCCESS;
}

static CUresult new_handle(CUmemGenericAllocationHandle *handle, int fd, bool shareable)
{
    struct chunk *chunk = malloc(sizeof *chunk);
    *chunk = (struct chunk){fd, shareable};
    return *handle = (uintptr_t) chunk, CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *prop, unsigned long long flags)
{
    DEMAND(!flags && size % CHUNK_STEP == 0 && prop->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    DEMAND(prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE && prop->allocFlags.gpuDirectRDMACapable);
    return new_handle(handle, new_memory(size), prop->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    LOCKED;
    struct mapping *m = mapping_at(address);
    UNLESS(m && m->origin == CHUNK, INVALID_VALUE);
    return new_handle(handle, dup(m->fd), m->shareable);
}

CUresult cuMemExportToShareableHandle(void *fd, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type, unsigned long long flags)
{
    struct chunk *chunk = (struct chunk *) handle;
    UNLESS(chunk->shareable && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && !flags, INVALID_VALUE);
    return *(int *) fd = dup(chunk->fd), CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *fd, CUmemAllocationHandleType type)
{
    DEMAND(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    return new_handle(handle, dup((int) (intptr_t) fd), true);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return close(((struct chunk *) handle)->fd), free((void *) handle), CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    LOCKED;
    struct chunk *chunk = (struct chunk *) handle;
    UNLESS(!offset && !flags && !at(address) && (size_t) lseek(chunk->fd, 0, SEEK_END) == size, INVALID_VALUE);
    DEMAND(reservation_at(address) == reservation_at(address + size - 1));
    return add_mapping(CHUNK, (char *) address, size, dup(chunk->fd), 0)->shareable = chunk->shareable, CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count)
{
    LOCKED;
    DEMAND(count == 1 && access->location.type == CU_MEM_LOCATION_TYPE_DEVICE && at(address)->length == size);
    at(address)->accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return at(address)->gpu = access->location.id, CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    LOCKED;
    for (CUdeviceptr end = address + size, next; address < end; address = next) {
        UNLESS(at(address), INVALID_VALUE);
        next = address + at(address)->length;
        DEMAND(next <= end && remove_mapping((void *) address, CHUNK));
    }
    return CUDA_SUCCESS;
}

/* ---- Queries and export ---- */

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    IN_CONTEXT;
    UNLESS(is_vram((void *) address), NOT_FOUND);
    if (base) *base = (CUdeviceptr) at(address)->address;
    return *size = at(address)->length, CUDA_SUCCESS;
}

static void answer(CUpointer_attribute attribute, void *out, const struct mapping *m)
{
    bool is_chunk = m->origin == CHUNK;
    int reservation = is_chunk ? reservation_at((CUdeviceptr) m->address) : 0;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *) out = is_chunk ? NULL : &contexts[m->gpu]; break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *) out = m->origin == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE; break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(bool *) out = m->origin == MANAGED; break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *) out = m->gpu; break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: *(bool *) out = m->origin == ALLOCATED; break;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES: *(uint64_t *) out = m->shareable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : 0; break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *) out = is_chunk ? reservations[reservation].start : (CUdeviceptr) m->address; break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *) out = is_chunk ? reservations[reservation].size : m->length; break;
    default: DEMAND(!"a known attribute");
    }
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr address)
{
    LOCKED;
    UNLESS(!cuda_double_fails_queries, UNKNOWN);
    for (unsigned i = 0; i < count && at(address); i++) answer(attributes[i], values[i], at(address));
    return CUDA_SUCCESS;
}

CUresult cuMemGetHandleForAddressRange(void *fd, CUdeviceptr address, size_t size, CUmemRangeHandleType type, unsigned long long flags)
{
    IN_CONTEXT;
    DEMAND(type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && (!flags || flags == CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE));
    UNLESS(!flags && !cuda_double_fails_exports, NOT_SUPPORTED);
    UNLESS((address | size) % (size_t) getpagesize() == 0 && at(address), INVALID_VALUE);
    UNLESS(at(address)->gpu == current_gpu(), INVALID_CONTEXT);
    UNLESS((*(int *) fd = export_dmabuf((char *) address, size, 0)) >= 0, INVALID_VALUE);
    return CUDA_SUCCESS;
}

/* ---- Copies, which finish at once ---- */

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    IN_CONTEXT;
    DEMAND(flags == CU_STREAM_NON_BLOCKING);
    return *stream = (CUstream) stack[depth], CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    IN_CONTEXT;
    UNLESS(!stream || stream == (CUstream) stack[depth], INVALID_HANDLE);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) { return cuStreamSynchronize(stream); }

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    IN_CONTEXT;
    return copy((char *) to, (char *) from, size), CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return cuStreamSynchronize(stream) ?: cuMemcpy(to, from, size);
}

CUresult cuMemcpyBatchAsync(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, CUmemcpyAttributes *attributes,
                            size_t *firsts, size_t attribute_count, size_t *failed, CUstream stream)
{
    DEMAND(attribute_count == 1 && !*firsts && attributes->srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
    DEMAND(attributes->flags == CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE);
    CUresult result = CUDA_SUCCESS;
    for (*failed = 0; *failed < count && !result; ++*failed)
        result = cuMemcpyAsync(to[*failed], from[*failed], sizes[*failed], stream);
    return result;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *c, CUstream stream)
{
    LOCKED;
    bool from_vram = c->srcMemoryType == CU_MEMORYTYPE_DEVICE, to_vram = c->dstMemoryType == CU_MEMORYTYPE_DEVICE;
    DEMAND((from_vram || c->srcMemoryType == CU_MEMORYTYPE_HOST) && (to_vram || c->dstMemoryType == CU_MEMORYTYPE_HOST));
    CUdeviceptr to = to_vram ? c->dstDevice : (CUdeviceptr) c->dstHost, from = from_vram ? c->srcDevice : (CUdeviceptr) c->srcHost;
    DEMAND(is_vram((void *) from) == from_vram && is_vram((void *) to) == to_vram);
    DEMAND(!(c->srcXInBytes | c->srcY | c->dstXInBytes | c->dstY));
    UNLESS(c->WidthInBytes <= c->srcPitch && c->WidthInBytes <= c->dstPitch, INVALID_VALUE);
    CUresult result = CUDA_SUCCESS;
    for (size_t row = 0; row < c->Height && !result; row++)
        result = cuMemcpyAsync(to + row * c->dstPitch, from + row * c->srcPitch, c->WidthInBytes, stream);
    return result;
}
