package io.kvferry.peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/**
 * Signs with the token that all of a cluster's nodes share, so that the token itself never has to travel between them.
 * While it is being rotated there are several: the first signs, and all are believed.
 */
public final class ClusterKey {
    private static final int SIGNATURE_BYTES = 16;
    private static final String ALGORITHM = "HmacSHA256";

    private final List<Runnable> observers = new CopyOnWriteArrayList<>();
    private volatile List<String> tokens;

    /** @param token empty for a node without one, whose signatures catch only damage */
    public ClusterKey(String token) {
        tokens = List.of(token);
    }

    public void rotateTo(List<String> newTokens) {
        tokens = List.copyOf(newTokens);
        observers.forEach(Runnable::run);
    }

    public void afterEachRotation(Runnable observer) {
        observers.add(observer);
    }

    /** Equal for as long as the tokens are. */
    Object revision() {
        return tokens;
    }

    public boolean isSecret() {
        return !tokens.getFirst().isEmpty();
    }

    public boolean isToken(String given) {
        return tokens.stream().anyMatch(token -> areEqual(given, token));
    }

    /** What a node shows to have a socket opened. It is good for that peer alone, and the handshake still follows. */
    public String passFor(String authority) {
        return sign("pass", authority);
    }

    public boolean isPassFor(String authority, String given) {
        return verifies("pass", authority, given);
    }

    public String sign(String purpose, String text) {
        return sign(tokens.getFirst(), purpose, text);
    }

    public boolean verifies(String purpose, String text, String signature) {
        return tokens.stream().anyMatch(token -> areEqual(signature, sign(token, purpose, text)));
    }

    private static String sign(String token, String purpose, String text) {
        try {
            Mac mac = Mac.getInstance(ALGORITHM);
            mac.init(new SecretKeySpec(("kvferry:" + token).getBytes(UTF_8), ALGORITHM));
            byte[] signature = mac.doFinal((purpose + "\n" + text).getBytes(UTF_8));
            return Base64.getUrlEncoder().withoutPadding().encodeToString(Arrays.copyOf(signature, SIGNATURE_BYTES));
        } catch (GeneralSecurityException e) {
            throw new IllegalStateException("every JVM has HmacSHA256", e);
        }
    }

    /** Its time depends only on the length of what was given. */
    private static boolean areEqual(String given, String secret) {
        return MessageDigest.isEqual(given.getBytes(UTF_8), secret.getBytes(UTF_8));
    }
}
