package io.kvferry.peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.Base64;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** Signs with the token that all of a cluster's nodes share, so that the token itself never has to travel. */
public final class ClusterKey {
    private static final int SIGNATURE_BYTES = 16;

    private final SecretKeySpec key;
    private final boolean isSecret;

    /** @param token empty for a node without one, whose signatures catch only damage */
    public ClusterKey(String token) {
        key = new SecretKeySpec(("kvferry:" + token).getBytes(UTF_8), "HmacSHA256");
        isSecret = !token.isEmpty();
    }

    boolean isSecret() {
        return isSecret;
    }

    String sign(String purpose, String text) {
        try {
            Mac mac = Mac.getInstance(key.getAlgorithm());
            mac.init(key);
            byte[] signature = mac.doFinal((purpose + "\n" + text).getBytes(UTF_8));
            return Base64.getUrlEncoder().withoutPadding().encodeToString(Arrays.copyOf(signature, SIGNATURE_BYTES));
        } catch (GeneralSecurityException e) {
            throw new IllegalStateException("every JVM has HmacSHA256", e);
        }
    }

    boolean verifies(String purpose, String text, String signature) {
        return MessageDigest.isEqual(sign(purpose, text).getBytes(UTF_8), signature.getBytes(UTF_8));
    }
}
