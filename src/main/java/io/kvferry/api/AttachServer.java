package io.kvferry.api;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.kvferry.pool.Problem;
import io.kvferry.registration.Registrar;
import io.kvferry.transfer.PoolKeeper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.context.SmartLifecycle;
import org.springframework.stereotype.Component;

/** Listens for engines. It starts after the web server, whose port is in the default path. */
@Component
class AttachServer implements SmartLifecycle, UnixServer.Guests {
    private static final int GROUP_OR_OTHERS_WRITE = 0b000_010_010;

    private final Settings settings;
    private final Whereabouts whereabouts;
    private final Registrar registrar;
    private final PoolKeeper keeper;
    private final LineCalls calls;
    private final Lender lender;
    private volatile @Nullable UnixServer server;

    AttachServer(
            Settings settings,
            Whereabouts whereabouts,
            Registrar registrar,
            PoolKeeper keeper,
            Lender lender,
            LineCalls calls) {
        this.lender = lender;
        this.settings = settings;
        this.whereabouts = whereabouts;
        this.registrar = registrar;
        this.keeper = keeper;
        this.calls = calls;
    }

    Path path() {
        if (!settings.attachSocket().isEmpty()) {
            return Path.of(settings.attachSocket()).toAbsolutePath();
        }
        String name = "%s-%s.sock"
                .formatted(whereabouts.advertisedHost(), whereabouts.port().getAsInt());
        return Path.of(System.getProperty("java.io.tmpdir"), "kvferry-" + UnixSocket.ownUid(), name);
    }

    @Override
    public void start() {
        Path path = path();
        try {
            makePrivateFolder(Objects.requireNonNull(path.getParent()));
            removeStaleSocket(path);
            server = new UnixServer("attach", UnixSocket.listen(path.toString()), this);
        } catch (IOException e) {
            throw new StartupException(
                    "cannot listen for engines at %s: %s. Choose a path with --kvferry.attach-socket."
                            .formatted(path, e.getClass() == IOException.class ? e.getMessage() : e));
        }
    }

    /** Whoever can write to the folder can put another socket there, and be handed the engine's memory. */
    private static void makePrivateFolder(Path folder) throws IOException {
        Files.createDirectories(
                folder, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
        long owner = Integer.toUnsignedLong((int) Files.getAttribute(folder, "unix:uid", NOFOLLOW_LINKS));
        int mode = (int) Files.getAttribute(folder, "unix:mode", NOFOLLOW_LINKS);
        if (owner != UnixSocket.ownUid() || (mode & GROUP_OR_OTHERS_WRITE) != 0) {
            throw new IOException("its folder must belong to this user, and be writable by no other");
        }
    }

    private static void removeStaleSocket(Path path) throws IOException {
        if (Files.isRegularFile(path) || Files.isDirectory(path) || UnixSocket.hasListener(path)) {
            throw new IOException("another file or a running node is there");
        }
        Files.deleteIfExists(path);
    }

    @Override
    public void serve(UnixSocket engine) {
        attachmentOf(engine).run();
    }

    @Override
    public void turnAway(UnixSocket engine, Problem why) {
        attachmentOf(engine).turnAway(why);
    }

    private Attachment attachmentOf(UnixSocket engine) {
        return new Attachment(engine, registrar.takesDmabufs(), keeper, lender, calls);
    }

    /** Returns once every engine's pool has been let go. */
    @Override
    public void stop() {
        if (server instanceof UnixServer running) {
            server = null;
            running.close();
            var _ = path().toFile().delete();
        }
    }

    @Override
    public boolean isRunning() {
        return server != null;
    }
}
