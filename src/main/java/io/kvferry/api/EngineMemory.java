package io.kvferry.api;

import static io.kvferry.pool.Problem.require;

import io.kvferry.api.UnixSocket.Packet;
import io.kvferry.memory.ChunkedRange;
import io.kvferry.memory.CudaDevice;
import io.kvferry.memory.Host;
import io.kvferry.memory.RocmDevice;
import io.kvferry.memory.Segment;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.Function;

/** The segments that an engine has sent over one connection. */
final class EngineMemory {
    private static final int MAX_SEGMENTS = 1024;
    private static final long MAX_SEGMENT_BYTES = 1L << 46;

    private final List<Segment> segments = new ArrayList<>();
    private final Map<Segment, ChunkedRange> chunkedRanges = new HashMap<>();
    private final Function<UUID, CudaDevice> gpus;
    private int current;

    /** @param gpus which GPU's context is to map the memory of the one that an engine names */
    EngineMemory(Function<UUID, CudaDevice> gpus) {
        this.gpus = gpus;
    }

    List<Segment> segments() {
        return segments;
    }

    void take(AttachMessage.OfMemory message, int fd) {
        switch (message) {
            case AttachMessage.NewSegment segment -> add(segment, fd);
            case AttachMessage.ExtendSegment(int segment) -> select(segment);
            case AttachMessage.CudaVmmChunk(long sizeBytes) -> addChunk(fd, sizeBytes);
            case AttachMessage.NextDmabuf(long offsetBytes, long sizeBytes) -> addDmabuf(fd, offsetBytes, sizeBytes);
        }
    }

    private void add(AttachMessage.NewSegment message, int fd) {
        require(segments.size() < MAX_SEGMENTS, "a pool has at most %s segments".formatted(MAX_SEGMENTS));
        current = segments.size();
        segments.add(open(message, fd));
    }

    private Segment open(AttachMessage.NewSegment message, int fd) {
        return switch (message) {
            case AttachMessage.HostSegment host -> Host.MEMORY.map(requireFd(fd), host.offsetBytes(), host.sizeBytes());
            case AttachMessage.CudaIpcSegment ipc -> {
                byte[] handle = decode(ipc.handle());
                yield gpus.apply(ipc.gpu()).open(handle);
            }
            case AttachMessage.RocmIpcSegment ipc -> {
                byte[] handle = decode(ipc.handle());
                require(ipc.gpu().matches("[0-9a-f:.]{1,32}"), "an AMD GPU is named like 0000:53:00.0");
                yield RocmDevice.at(ipc.gpu()).open(handle, requireSize(ipc.sizeBytes()));
            }
            case AttachMessage.CudaVmmSegment vmm -> {
                ChunkedRange range = gpus.apply(vmm.gpu()).reserve(requireSize(vmm.sizeBytes()));
                chunkedRanges.put(range.segment(), range);
                yield range.segment();
            }
            case AttachMessage.CudaDmabufSegment bare ->
                gpus.apply(bare.gpu()).reserveUnmapped(requireSize(bare.sizeBytes()));
        };
    }

    private void select(int segment) {
        Problem.requireRange("segment", segment, 0, segments.size() - 1L);
        current = segment;
    }

    private void addChunk(int fd, long sizeBytes) {
        if (segments.isEmpty() || !(chunkedRanges.get(segments.get(current)) instanceof ChunkedRange range)) {
            throw new Problem(Code.INVALID_REQUEST, "a chunk must follow its cuda_vmm_segment");
        }
        range.append(requireFd(fd), sizeBytes);
    }

    private void addDmabuf(int fd, long offsetBytes, long sizeBytes) {
        require(!segments.isEmpty(), "a dmabuf must follow its segment");
        segments.get(current).addDmabuf(requireFd(fd), offsetBytes, sizeBytes);
    }

    private static byte[] decode(String ipcHandle) {
        require(ipcHandle.matches("[A-Za-z0-9+/]{86}=="), "an IPC handle is 64 bytes in base64");
        return Base64.getDecoder().decode(ipcHandle);
    }

    private static long requireSize(long sizeBytes) {
        Problem.requireRange("size_bytes", sizeBytes, 1, MAX_SEGMENT_BYTES);
        return sizeBytes;
    }

    static int requireFd(int fd) {
        require(fd != Packet.NO_FD, "this message needs a file descriptor, and none arrived");
        return fd;
    }
}
