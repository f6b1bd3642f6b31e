package io.kvferry.api;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import com.fasterxml.jackson.annotation.JsonTypeName;
import java.util.Map;
import java.util.UUID;

/**
 * What an engine sends over the attach socket: a greeting, its segments, the pool that they make, its lines and its
 * growth.
 */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, property = "type")
sealed interface AttachMessage {
    int VERSION = 4;

    @JsonTypeName("hello")
    record Hello(@Required int version) implements AttachMessage {}

    /** What {@link EngineMemory} takes. */
    sealed interface OfMemory extends AttachMessage {}

    /** Starts a segment, to which the chunks and dmabufs that follow belong. IPC handles are in base64. */
    sealed interface NewSegment extends OfMemory {}

    /** Comes with the descriptor of a shared file. */
    @JsonTypeName("host_segment")
    record HostSegment(@Required long offsetBytes, @Required long sizeBytes) implements NewSegment {}

    @JsonTypeName("cuda_ipc_segment")
    record CudaIpcSegment(@Required UUID gpu, @Required String handle) implements NewSegment {}

    /** Chunks fill it from its start. The size is the most that it can grow to. */
    @JsonTypeName("cuda_vmm_segment")
    record CudaVmmSegment(@Required UUID gpu, @Required long sizeBytes) implements NewSegment {}

    /** Dmabufs fill it from its start. The size is the most that it can grow to. */
    @JsonTypeName("cuda_dmabuf_segment")
    record CudaDmabufSegment(@Required UUID gpu, @Required long sizeBytes) implements NewSegment {}

    /** The GPU is named by its PCI address. */
    @JsonTypeName("rocm_ipc_segment")
    record RocmIpcSegment(
            @Required String gpu,
            @Required String handle,
            @Required long sizeBytes) implements NewSegment {}

    /** Comes with the chunk's shareable descriptor. */
    @JsonTypeName("cuda_vmm_chunk")
    record CudaVmmChunk(@Required long sizeBytes) implements OfMemory {}

    /** Comes with a dmabuf, which holds the segment's next bytes from this offset on. */
    @JsonTypeName("dmabuf")
    record NextDmabuf(@Required long offsetBytes, @Required long sizeBytes) implements OfMemory {}

    @JsonTypeName("pool")
    record NewPool(@Required String name, @Required PoolRequest pool) implements AttachMessage {}

    /** Returns to a segment, to add chunks or dmabufs to it. */
    @JsonTypeName("extend_segment")
    record ExtendSegment(@Required int segment) implements OfMemory {}

    /** Comes with one end of a pair of packet sockets, which becomes a {@link Line} for as long as the pool lasts. */
    @JsonTypeName("line")
    record NewLine() implements AttachMessage {}

    /** The same views now reach over this many blocks, by group. */
    @JsonTypeName("grow")
    record Grow(@Required Map<String, Integer> blocks) implements AttachMessage {}
}
