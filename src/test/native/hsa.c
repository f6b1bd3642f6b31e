/* A double of libhsa-runtime64's export. Like the real one, it gives a larger block and an offset into that. */
#include "doubles.h"

#include <dlfcn.h>
#include <hsa/hsa_ext_amd.h>

hsa_status_t hsa_amd_portable_export_dmabuf(const void *address, size_t size, int *fd, uint64_t *offset)
{
    int (*export)(const void *, size_t, size_t) = dlsym(dlopen("libamdhip64.so", RTLD_NOW | RTLD_NOLOAD), "hip_double_export");
    *offset = 3 << 16;
    return (*fd = export(address, size, *offset)) < 0 ? HSA_STATUS_ERROR_INVALID_ALLOCATION : HSA_STATUS_SUCCESS;
}
