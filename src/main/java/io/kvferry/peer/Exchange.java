package io.kvferry.peer;

import java.util.function.LongFunction;

/** One conversation that this node started with a peer. */
public final class Exchange {
    public interface Listener {
        void onReply(Message.Reply reply);

        void onLost(Loss loss);
    }

    private final long number;
    private final Link link;
    private final Runnable forget;

    Exchange(long number, Link link, Runnable forget) {
        this.number = number;
        this.link = link;
        this.forget = forget;
    }

    public void send(LongFunction<Message.Request> requestForNumber) {
        link.send(requestForNumber.apply(number));
    }

    public boolean isConnected() {
        return link.isUp();
    }

    /** The listener hears nothing more. Requests can still be sent. */
    public void stopListening() {
        forget.run();
    }
}
