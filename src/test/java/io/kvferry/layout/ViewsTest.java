package io.kvferry.layout;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class ViewsTest {
    private static final Format FORMAT = new Format("m", 4, 1, 2, "x", 8, "");
    private static final Axis ONE_HEAD = new Axis(0, 1, 0);

    @Property(tries = 1000, seed = "3")
    void joiningViewsMovesNoCell(@ForAll long seed) {
        Random random = new Random(seed);
        List<View> views = new ArrayList<>();
        for (int i = 0, offset = 0; i < 8; i++, offset += random.nextInt(5) == 0 ? 200 : 100) {
            views.add(page(random.nextInt(6) / 5, offset, i / 2, i % 2));
        }

        assertThat(placesOf(fit(views).views())).isEqualTo(placesOf(views));
    }

    @Test
    void evenlySpacedTensorsBecomeOneView() {
        assertThat(fit(evenPages()).views())
                .containsExactly(new View(0, 0, new Axis(0, 4, 200), new Axis(0, 2, 100), ONE_HEAD, 16, 8));
    }

    @Test
    void gapsRepeatsAndOverrunsAreRefused() {
        assertThatThrownBy(() -> fit(evenPages().subList(1, 8))).hasMessageContaining("7 of the shard's 8");
        assertThatThrownBy(() -> fit(withLast(page(0, 900, 0, 0)))).hasMessageContaining("views 0 and 7 both hold");
        assertThatThrownBy(() -> fit(withLast(page(0, 900, 4, 1)))).hasMessageContaining("outside the shard");
        assertThatThrownBy(() -> fit(withLast(page(0, 1953, 3, 1)))).hasMessageContaining("ends at byte 2001");
        assertThatThrownBy(() -> fit(withLast(page(2, 0, 3, 1)))).hasMessageContaining("segment 2");
    }

    private static List<View> evenPages() {
        return withLast(page(0, 700, 3, 1));
    }

    private static List<View> withLast(View last) {
        List<View> views = new ArrayList<>();
        for (int i = 0; i < 7; i++) {
            views.add(page(0, i * 100, i / 2, i % 2));
        }
        views.add(last);
        return views;
    }

    private static View page(int segment, int offset, int layer, int part) {
        return new View(segment, offset, new Axis(layer, 1, 0), new Axis(part, 1, 0), ONE_HEAD, 16, 8);
    }

    private static Layout fit(List<View> views) {
        return Runs.groupOf(new Layout(FORMAT, FORMAT.whole(), 3, 2, views))
                .fittedTo(List.of(2000L, 2000L))
                .section("kv");
    }

    private static Map<String, String> placesOf(List<View> views) {
        Map<String, String> places = new HashMap<>();
        for (View view : views) {
            for (int layer = view.layers().first(); layer < view.layers().end(); layer++) {
                for (int part = view.parts().first(); part < view.parts().end(); part++) {
                    places.merge(
                            layer + "/" + part,
                            view.segment() + "+" + view.offsetBytesOf(layer, part, 0),
                            String::concat);
                }
            }
        }
        return places;
    }
}
