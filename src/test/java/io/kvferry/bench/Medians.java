package io.kvferry.bench;

import java.util.Arrays;

final class Medians {
    private Medians() {}

    static double of(double... values) {
        return Arrays.stream(values).sorted().toArray()[values.length / 2];
    }
}
