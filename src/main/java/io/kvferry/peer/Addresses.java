package io.kvferry.peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.InetAddress;
import java.util.Base64;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Writes pools' addresses, and reads the sources made of them, which may come straight from an end user. */
public final class Addresses {
    /** An offer of some node's pool. */
    public record Source(Peer peer, Message.OfferRef offer) {}

    private static final String PURPOSE = "pool address";
    /** No pool's name has a '~', so the two are never confused. */
    private static final Pattern SOURCE = Pattern.compile("(kvf1~([\\w-]{1,512})~([\\w-]{22}))/(.*)");

    private final ClusterKey key;

    public Addresses(ClusterKey key) {
        this.key = key;
    }

    public String forNewPool(Peer self) {
        String fields = String.join(" ", self.id(), self.host(), Integer.toString(self.port()), Nonces.hex(8));
        String body = Base64.getUrlEncoder().withoutPadding().encodeToString(fields.getBytes(UTF_8));
        return "kvf1~" + body + "~" + key.sign(PURPOSE, body);
    }

    /** Throws IllegalArgumentException, with the reason and without the text, if this node must not dial it. */
    public Source parse(String source) {
        Matcher parts = SOURCE.matcher(source);
        if (!parts.matches()) {
            throw new IllegalArgumentException("is not of the form <pool address>/<offer id>");
        }
        if (!key.verifies(PURPOSE, parts.group(2), parts.group(3))) {
            throw new IllegalArgumentException("has a wrong signature: it was altered, or its node has another token");
        }
        String[] fields = new String(Base64.getUrlDecoder().decode(parts.group(2)), UTF_8).split(" ", -1);
        if (fields.length < 4) {
            throw new IllegalArgumentException("has a damaged pool address");
        }
        Peer peer = new Peer(fields[0], fields[1], Integer.parseInt(fields[2]));
        if (!key.isSecret() && !isLoopback(peer.host())) {
            throw new IllegalArgumentException("is on another host, and a node without a token dials only loopback");
        }
        return new Source(peer, new Message.OfferRef(parts.group(1), parts.group(4)));
    }

    /** Never asks DNS, whose answer could differ the next time. */
    public static boolean isLoopback(String host) {
        try {
            return host.equalsIgnoreCase("localhost")
                    || InetAddress.ofLiteral(host).isLoopbackAddress();
        } catch (IllegalArgumentException notAnIpAddress) {
            return false;
        }
    }
}
