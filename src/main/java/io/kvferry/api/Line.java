package io.kvferry.api;

import io.kvferry.api.UnixSocket.Packet;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A socket on which one of an engine's threads makes {@link LineCalls}, one at a time, and the thread that answers. */
final class Line {
    /** A longer call goes by REST. An answer can take several packets, and ends in a newline. */
    static final int MAX_PACKET_BYTES = 64 << 10;

    private static final Logger log = LoggerFactory.getLogger(Line.class);

    private final UnixSocket socket;
    private final LineCalls calls;
    private final Thread thread;

    Line(UnixSocket socket, LineCalls calls) {
        this.socket = socket;
        this.calls = calls;
        thread = Thread.ofPlatform().name("kvferry-line").daemon().start(this::answerAll);
    }

    private void answerAll() {
        try (socket;
                Arena arena = Arena.ofConfined()) {
            MemorySegment buffer = arena.allocate(MAX_PACKET_BYTES);
            while (socket.receive(buffer).orElse(null) instanceof Packet packet) {
                try (packet) {
                    send(calls.answer(packet.toArray()));
                }
            }
        } catch (IOException | InterruptedException e) {
            log.debug("An engine's line broke: {}", e.getMessage());
        }
    }

    private void send(byte[] answer) throws IOException {
        byte[] whole = Arrays.copyOf(answer, answer.length + 1);
        whole[answer.length] = '\n';
        for (int at = 0; at < whole.length; at += MAX_PACKET_BYTES) {
            socket.send(Arrays.copyOfRange(whole, at, Math.min(whole.length, at + MAX_PACKET_BYTES)));
        }
    }

    void hangUp() {
        socket.stopReceiving();
        socket.stopSending();
        thread.interrupt();
    }
}
