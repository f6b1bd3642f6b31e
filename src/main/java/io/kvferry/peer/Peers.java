package io.kvferry.peer;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ScheduledExecutorService;
import java.util.function.Consumer;

/** The nodes that this one has dialled: one link to each, shared by all exchanges. The conductor owns it. */
public final class Peers {
    private final ClusterKey key;
    private final Wire.Dialer dialer;
    private final ScheduledExecutorService conductor;
    private final Consumer<Loss> onLoss;
    private final Map<Peer, Connection> connections = new HashMap<>();
    private long exchanges;

    public Peers(ClusterKey key, Wire.Dialer dialer, ScheduledExecutorService conductor, Consumer<Loss> onLoss) {
        this.key = key;
        this.dialer = dialer;
        this.conductor = conductor;
        this.onLoss = onLoss;
    }

    /** Dials if there is no link. The listener is never called before this returns. */
    public Exchange begin(Peer peer, Exchange.Listener listener) {
        Connection connection = connections.computeIfAbsent(peer, Connection::new);
        long number = ++exchanges;
        connection.listeners.put(number, listener);
        return new Exchange(number, connection.link, () -> connection.listeners.remove(number));
    }

    private final class Connection implements Link.Handler {
        private final Map<Long, Exchange.Listener> listeners = new HashMap<>();
        private final Peer peer;
        private final Link link;

        Connection(Peer peer) {
            this.peer = peer;
            this.link = Link.dial(peer, key, dialer, this, conductor);
        }

        @Override
        public void onMessage(Link from, Message message) {
            if (message instanceof Message.Reply reply
                    && listeners.get(reply.exchange()) instanceof Exchange.Listener listener) {
                listener.onReply(reply);
            }
        }

        @Override
        public void onLost(Link lost, Loss loss) {
            connections.remove(peer);
            onLoss.accept(loss);
            for (long number : List.copyOf(listeners.keySet())) {
                // An earlier listener may have ended this one's exchange.
                if (listeners.remove(number) instanceof Exchange.Listener listener) {
                    listener.onLost(loss);
                }
            }
        }
    }
}
