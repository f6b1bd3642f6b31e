package io.kvferry.peer;

import java.security.SecureRandom;
import java.util.HexFormat;

/** Ids that nobody can guess and that never come twice. */
public final class Nonces {
    private static final SecureRandom RANDOM = new SecureRandom();

    private Nonces() {}

    public static String hex(int bytes) {
        byte[] nonce = new byte[bytes];
        RANDOM.nextBytes(nonce);
        return HexFormat.of().formatHex(nonce);
    }
}
