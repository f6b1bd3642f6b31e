package io.kvferry.bench;

import io.kvferry.fabric.Access;
import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.Nic;
import io.kvferry.fabric.Provider;
import io.kvferry.fabric.ReadList;
import io.kvferry.fabric.Region;
import io.kvferry.fabric.TestFabric;
import io.kvferry.memory.Device;
import io.kvferry.memory.Segment;
import io.kvferry.registration.Nics;
import io.kvferry.registration.Registration;
import io.kvferry.registration.Window;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;

/** One NIC that does nothing: each read has completed by the next poll. It counts them. */
final class IdleFabric implements Nics, Domain {
    private static final int DEPTH = 1024;

    private final Nic nic = TestFabric.imagined("idle", Provider.VERBS, 1 << 30);
    long reads;

    @Override
    public Provider provider() {
        return Provider.VERBS;
    }

    @Override
    public List<Nic> nicsInUse() {
        return List.of(nic);
    }

    @Override
    public List<Nic> nicsNear(Device device) {
        return nicsInUse();
    }

    @Override
    public Domain openForMessages(Nic unused) {
        return this;
    }

    @Override
    public long registerSlots(Domain domain, Segment slots) {
        return 0;
    }

    @Override
    public Registration register(String pool, List<Segment> segments) {
        Window all = new Window(0, new Region(0, 0, segments.getFirst().sizeBytes(), 0, 0, 0));
        return new Registration(Optional.empty(), List.of(new Registration.Rail(this, List.of(List.of(all)))), "");
    }

    @Override
    public Region register(Memory memory, Access access) {
        throw new UnsupportedOperationException();
    }

    @Override
    public Registration extend(String pool, List<Segment> segments, Registration earlier) {
        throw new UnsupportedOperationException();
    }

    @Override
    public Nic nic() {
        return nic;
    }

    @Override
    public Nic.Mode mode() {
        return nic.reads().orElseThrow();
    }

    @Override
    public long maxRegionBytes() {
        return Long.MAX_VALUE;
    }

    @Override
    public Endpoint openEndpoint() {
        return new IdleEndpoint();
    }

    @Override
    public void close() {}

    private final class IdleEndpoint implements Endpoint {
        private final int[] tags = new int[DEPTH];
        private int posted;

        @Override
        public int tryRead(ReadList list, int first, long peer, int tag) {
            int taken = Math.min(list.size() - first, DEPTH - posted);
            Arrays.fill(tags, posted, posted + taken, tag);
            posted += taken;
            reads += taken;
            return taken;
        }

        @Override
        public int poll(Completions completions) {
            int count = posted;
            posted = 0;
            for (int i = 0; i < count; i++) {
                completions.onCompleted(tags[i], 0);
            }
            return count;
        }

        @Override
        public boolean reachesGpus() {
            return true;
        }

        @Override
        public boolean emulatesReads() {
            return false;
        }

        @Override
        public int depth() {
            return DEPTH;
        }

        @Override
        public String address() {
            return "00";
        }

        @Override
        public long resolve(String peerAddress) {
            return 0;
        }

        @Override
        public void forget(long peer) {}

        @Override
        public boolean trySend(MemorySegment message, long descriptor, long peer, int tag) {
            throw new UnsupportedOperationException();
        }

        @Override
        public void receive(MemorySegment buffer, long descriptor, int tag) {}

        @Override
        public void close() {}
    }
}
