package io.kvferry.api;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.ApplicationArguments;
import org.springframework.boot.ApplicationRunner;
import org.springframework.context.SmartLifecycle;
import org.springframework.http.client.ReactorResourceFactory;
import org.springframework.stereotype.Component;
import tools.jackson.databind.json.JsonMapper;

/**
 * Runs an {@link Understudy} while the node starts, and keeps the node unready until that is over. Otherwise the first
 * request would load, link and interpret all of the code that it needs, which takes several times as long as its bytes.
 */
@Component
class WarmUp implements ApplicationRunner, SmartLifecycle {
    private static final Logger log = LoggerFactory.getLogger(WarmUp.class);
    private static final Duration PATIENCE = Duration.ofSeconds(30);

    private final boolean isWanted;
    private final FutureTask<Void> play;

    WarmUp(Settings settings, JsonMapper json, ReactorResourceFactory eventLoops) {
        isWanted = settings.warmUp();
        play = new FutureTask<>(() -> {
            Understudy.play(settings.fabricChoices(), json, eventLoops.getLoopResources());
            return null;
        });
        if (isWanted) {
            Thread.ofPlatform().name("kvferry-warm-up").daemon().start(play);
        }
    }

    @Override
    public void run(ApplicationArguments unused) {
        if (isWanted) {
            awaitFailure()
                    .ifPresentOrElse(
                            cause -> log.warn(
                                    "The first requests will be slow, since the warm-up over loopback tcp failed: {}",
                                    cause),
                            () -> log.debug("Warmed up"));
            Compilers.giveWay();
        }
    }

    private Optional<String> awaitFailure() {
        try {
            play.get(PATIENCE.toSeconds(), TimeUnit.SECONDS);
            return Optional.empty();
        } catch (ExecutionException e) {
            return Optional.of(String.valueOf(e.getCause()));
        } catch (TimeoutException _) {
            return Optional.of("it took over %s s".formatted(PATIENCE.toSeconds()));
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return Optional.of(e.toString());
        }
    }

    /** It has started with its bean, so as to overlap the rest of the start. */
    @Override
    public void start() {}

    /** A start that fails must not take the event loops from under it. */
    @Override
    public void stop() {
        var _ = awaitFailure();
    }

    @Override
    public boolean isRunning() {
        return isWanted && !play.isDone();
    }
}
