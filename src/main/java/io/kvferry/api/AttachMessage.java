package io.kvferry.api;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import com.fasterxml.jackson.annotation.JsonTypeName;
import io.kvferry.layout.Layout;
import java.util.UUID;

/** What an engine sends over the attach socket: a greeting, its segments, and then the pool that they make. */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, property = "type")
sealed interface AttachMessage {
    int VERSION = 1;

    @JsonTypeName("hello")
    record Hello(int version) implements AttachMessage {}

    /** Comes with the descriptor of a shared file. */
    @JsonTypeName("host_segment")
    record HostSegment(long offsetBytes, long sizeBytes) implements AttachMessage {}

    /** The handle is in base64. */
    @JsonTypeName("cuda_ipc_segment")
    record CudaIpcSegment(UUID gpu, String handle) implements AttachMessage {}

    /** Chunks follow until they fill it. */
    @JsonTypeName("cuda_vmm_segment")
    record CudaVmmSegment(UUID gpu, long sizeBytes) implements AttachMessage {}

    /** Comes with the chunk's shareable descriptor. */
    @JsonTypeName("cuda_vmm_chunk")
    record CudaVmmChunk(long sizeBytes) implements AttachMessage {}

    @JsonTypeName("pool")
    record NewPool(String name, Layout layout) implements AttachMessage {}
}
