/* A double of libamdhip64. It is built against AMD's header of each ROCm generation, whose memory types differ. */
#include "vram.h"

#include <hip/hip_runtime_api.h>

#define UNLESS(condition, error) \
    if (!(condition)) return hipError##error

static __thread int selected;

static hipError_t allocate(void **address, size_t size, enum origin origin)
{
    LOCKED;
    return *address = add_mapping(origin, NULL, size, new_memory(size), selected)->address, hipSuccess;
}

hipError_t hipInit(unsigned flags) { return flags ? hipErrorInvalidValue : hipSuccess; }

const char *hipGetErrorName(hipError_t error) { return error == hipErrorInvalidValue ? "hipErrorInvalidValue" : "hipErrorUnknown"; }

hipError_t hipRuntimeGetVersion(int *version) { return *version = HIP_VERSION, hipSuccess; }

hipError_t hipGetDeviceCount(int *count) { return *count = GPUS, hipSuccess; }

hipError_t hipDeviceGetPCIBusId(char *text, int capacity, int device)
{
    return snprintf(text, (size_t) capacity, "0000:%02x:00.0", 0xc1 + device), hipSuccess;
}

hipError_t hipGetDevice(int *device) { return *device = selected, hipSuccess; }

hipError_t hipSetDevice(int device)
{
    UNLESS(device >= 0 && device < GPUS, InvalidDevice);
    return selected = device, hipSuccess;
}

hipError_t hipMalloc(void **address, size_t size) { return allocate(address, size, ALLOCATED); }

hipError_t hipMallocManaged(void **address, size_t size, unsigned flags)
{
    DEMAND(flags == hipMemAttachGlobal);
    return allocate(address, size, MANAGED);
}

hipError_t hipFree(void *address)
{
    LOCKED;
    UNLESS(remove_mapping(address, ALLOCATED) || remove_mapping(address, MANAGED), InvalidValue);
    return hipSuccess;
}

hipError_t hipMemset(void *address, int value, size_t size)
{
    LOCKED;
    DEMAND(mapping_at(address)->length == size);
    return memset(mapping_at(address)->alias, value, size), hipSuccess;
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *address)
{
    LOCKED;
    struct mapping *m = mapping_at(address);
#if HIP_VERSION_MAJOR < 6
    UNLESS(m, InvalidValue);
    *attributes = (hipPointerAttribute_t){.memoryType = m->origin == PINNED ? hipMemoryTypeHost : hipMemoryTypeDevice};
    attributes->isManaged = m->origin == MANAGED;
#else
    *attributes = (hipPointerAttribute_t){.type = hipMemoryTypeUnregistered, .device = -2};
    if (!m) return hipSuccess;
    attributes->type = m->origin == PINNED ? hipMemoryTypeHost : m->origin == MANAGED ? hipMemoryTypeManaged : hipMemoryTypeDevice;
#endif
    return attributes->device = m->gpu, attributes->devicePointer = (void *) address, hipSuccess;
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *base, size_t *size, hipDeviceptr_t address)
{
    LOCKED;
    struct mapping *m = mapping_at(address);
    UNLESS(m && m->gpu == selected, InvalidValue);
    return *base = m->address, *size = m->length, hipSuccess;
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *address)
{
    LOCKED;
    struct mapping *m = mapping_at(address);
    UNLESS(m && m->origin == ALLOCATED && m->address == address, InvalidValue);
    return write_ipc_handle(handle->reserved, m), hipSuccess;
}

hipError_t hipIpcOpenMemHandle(void **address, hipIpcMemHandle_t handle, unsigned flags)
{
    LOCKED;
    UNLESS(flags == hipIpcMemLazyEnablePeerAccess, InvalidValue);
    struct mapping *m = open_ipc_handle(handle.reserved, selected);
    UNLESS(m, InvalidValue);
    return *address = m->address, hipSuccess;
}

hipError_t hipIpcCloseMemHandle(void *address)
{
    LOCKED;
    UNLESS(remove_mapping(address, IMPORTED), InvalidValue);
    return hipSuccess;
}

hipError_t hipHostRegister(void *address, size_t size, unsigned flags)
{
    LOCKED;
    DEMAND(flags == hipHostRegisterPortable);
    UNLESS(!mapping_at(address), HostMemoryAlreadyRegistered);
    return add_mapping(PINNED, address, size, -1, selected), hipSuccess;
}

hipError_t hipHostUnregister(void *address)
{
    LOCKED;
    UNLESS(remove_mapping(address, PINNED), HostMemoryNotRegistered);
    return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags)
{
    DEMAND(flags == hipStreamNonBlocking);
    return *stream = (hipStream_t) (intptr_t) (selected + 1), hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream)
{
    UNLESS(!stream || (intptr_t) stream == selected + 1, InvalidHandle);
    return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) { return hipStreamSynchronize(stream); }

hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                            hipMemcpyKind kind, hipStream_t stream)
{
    LOCKED;
    DEMAND(is_vram(to) != is_vram(from) && kind == (is_vram(to) ? hipMemcpyHostToDevice : hipMemcpyDeviceToHost));
    UNLESS(width <= to_pitch && width <= from_pitch, InvalidPitchValue);
    for (size_t row = 0; row < height; row++) copy((char *) to + row * to_pitch, (const char *) from + row * from_pitch, width);
    return hipStreamSynchronize(stream);
}

/* For hsa.c, whose library this one loads, as the real one does. */
int hip_double_export(const void *address, size_t size, size_t padding)
{
    LOCKED;
    return export_dmabuf(address, size, padding);
}
