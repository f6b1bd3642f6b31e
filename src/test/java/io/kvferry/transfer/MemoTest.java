package io.kvferry.transfer;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class MemoTest {
    @Test
    void theLeastRecentlyUsedMakeRoomByWeight() {
        Memo<Integer, String> memo = new Memo<>(String::length, 6);
        memo.put(1, "replaced");
        memo.put(1, "a");
        memo.put(1, "aa");
        memo.put(2, "bb");
        memo.put(3, "cc");
        assertThat(memo.get(1)).isEqualTo("aa");

        memo.put(4, "ddd");

        assertThat(Stream.of(1, 2, 3, 4).map(memo::get)).containsExactly("aa", null, null, "ddd");
    }
}
