package io.kvferry.transfer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.Base64;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** Stands in for a request once its block lists have been let go. */
final class Fingerprint {
    private Fingerprint() {}

    static String of(Map<String, BlockSpec> groups, @Nullable Object... fields) {
        MessageDigest digest = sha256();
        digest.update(Arrays.toString(fields).getBytes(UTF_8));
        new TreeMap<>(groups).forEach((name, spec) -> {
            int[] blocks = Objects.requireNonNullElse(spec.blocks(), new int[0]);
            Object[] head = {name, Objects.requireNonNullElse(spec.firstToken(), 0), spec.tokens(), blocks.length};
            digest.update(Arrays.toString(head).getBytes(UTF_8));
            ByteBuffer ids = ByteBuffer.allocate(Integer.BYTES * blocks.length);
            ids.asIntBuffer().put(blocks);
            digest.update(ids);
        });
        return Base64.getEncoder().encodeToString(digest.digest());
    }

    private static MessageDigest sha256() {
        try {
            return MessageDigest.getInstance("SHA-256");
        } catch (NoSuchAlgorithmException e) {
            throw new IllegalStateException("every JVM has SHA-256", e);
        }
    }
}
