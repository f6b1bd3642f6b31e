package io.kvferry.api;

import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.io.IOException;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Takes connections on a Unix socket, and gives each a thread. */
final class UnixServer implements AutoCloseable {
    interface Guests {
        /** Both of these close the socket. */
        void serve(UnixSocket guest);

        void turnAway(UnixSocket guest, Problem why);
    }

    private static final Logger log = LoggerFactory.getLogger(UnixServer.class);

    /** One for each pool that a node can have, and some for those that are coming or going. */
    private static final int MAX_CONNECTIONS = 1100;

    private final String name;
    private final UnixSocket listener;
    private final Guests guests;
    private final Set<UnixSocket> connected = ConcurrentHashMap.newKeySet();
    private final ExecutorService acceptor;
    private volatile boolean isClosed;

    UnixServer(String name, UnixSocket listener, Guests guests) {
        this.name = name;
        this.listener = listener;
        this.guests = guests;
        acceptor = Executors.newSingleThreadExecutor(
                Thread.ofPlatform().name("kvferry-" + name).daemon().factory());
        acceptor.execute(this::acceptAll);
    }

    private void acceptAll() {
        try (listener;
                ExecutorService threads = Executors.newThreadPerTaskExecutor(Thread.ofPlatform()
                        .name("kvferry-" + name + "-", 0)
                        .daemon()
                        .factory())) {
            while (!isClosed) {
                try {
                    admit(listener.accept(), threads);
                } catch (IOException e) {
                    if (!isClosed) {
                        log.warn("Cannot accept a connection to the {} socket: {}", name, e.getMessage());
                        LockSupport.parkNanos(Duration.ofSeconds(1).toNanos());
                    }
                }
            }
            connected.forEach(UnixSocket::stopReceiving);
        }
    }

    private void admit(UnixSocket guest, ExecutorService threads) {
        if (connected.size() >= MAX_CONNECTIONS) {
            String detail = "the %s socket has its limit of %s connections".formatted(name, MAX_CONNECTIONS);
            guests.turnAway(guest, new Problem(Code.OVERLOADED, detail));
            return;
        }
        connected.add(guest);
        threads.execute(() -> {
            try {
                guests.serve(guest);
            } finally {
                connected.remove(guest);
            }
        });
    }

    /** Returns once every guest has been served to its end. */
    @Override
    public void close() {
        isClosed = true;
        listener.stopReceiving();
        acceptor.close();
    }
}
