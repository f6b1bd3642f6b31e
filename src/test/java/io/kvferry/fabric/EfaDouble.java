package io.kvferry.fabric;

import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import java.util.ArrayDeque;
import java.util.Deque;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** The knobs of src/test/native/efa.c. As an extension, it turns them back after each test. */
public final class EfaDouble implements AfterEachCallback {
    public enum Fault {
        WORKING(0),
        ERRORS(1),
        SILENT(2),
        REFUSING(3),
        REMOVED(4);

        public final int number;

        Fault(int number) {
            this.number = number;
        }
    }

    private final Deque<Runnable> undo = new ArrayDeque<>();

    public void set(int nic, String knob, long value) {
        Pointer place = placeOf(nic, knob);
        long before = place.getLong(0);
        undo.push(() -> place.setLong(0, before));
        place.setLong(0, value);
    }

    public void set(String knob, long value) {
        set(0, knob, value);
        set(1, knob, value);
    }

    /** Over both NICs. */
    public long count(String knob) {
        return placeOf(0, knob).getLong(0) + placeOf(1, knob).getLong(0);
    }

    public void reset() {
        undo.forEach(Runnable::run);
        undo.clear();
    }

    @Override
    public void afterEach(ExtensionContext context) {
        reset();
    }

    private static Pointer placeOf(int nic, String knob) {
        return NativeLibrary.getInstance(System.getenv("KVFERRY_FABRIC_LIBRARY"))
                .getFunction("efa_double_knob")
                .invokePointer(new Object[] {nic, knob});
    }
}
