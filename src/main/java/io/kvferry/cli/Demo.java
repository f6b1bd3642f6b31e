package io.kvferry.cli;

import io.kvferry.cli.PoolPair.End;
import io.kvferry.memory.Gpu;
import java.io.PrintWriter;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;
import tools.jackson.databind.JsonNode;

@Command(name = "demo", description = "Start two nodes, move a Llama-70B request between them, and check every byte.")
final class Demo implements Runnable {
    @Option(names = "--memory", description = "host or cuda:N. Default: the first GPU, or else host.")
    private @Nullable String chosenMemory;

    @Spec
    private @Nullable CommandSpec command;

    @Override
    public void run() {
        PrintWriter out = Objects.requireNonNull(command).commandLine().getOut();
        String memory = chosenMemory == null ? bestMemory(out) : chosenMemory;
        out.println("Starting a prefill node and a decode node...");
        try (NodeProcess prefill = new NodeProcess();
                NodeProcess decode = new NodeProcess()) {
            out.println("  prefill: process %s at %s".formatted(prefill.pid(), prefill.url()));
            out.println("  decode:  process %s at %s".formatted(decode.pid(), decode.url()));
            String token = System.getenv().getOrDefault("KVFERRY_TOKEN", "");
            End from = new End(new RestNode(prefill.url(), token), memory);
            End to = new End(new RestNode(decode.url(), token), memory);
            out.println("One rank of Llama-3.1-70B at TP8, 8,192 tokens, in shuffled vLLM pages:");
            Trial.Result result = new Trial(Model.LLAMA_70B_TP8, Paging.VLLM, 8192, 9, 0, from, to)
                    .run(step -> out.println("  " + step + "..."));
            JsonNode fabric = to.node().get("/v1/node").path("fabric");
            out.printf(
                    Locale.ROOT,
                    """
                    Moved %d MiB in %,d fragments of %d KiB, %s to %s. Every byte is right.
                    Path:  %s, over libfabric %s's %s provider
                    Speed: %.2f GB/s (median %.1f ms from offer to done)
                    """,
                    result.bytes() >> 20,
                    result.fragments(),
                    result.fragmentBytes() >> 10,
                    memory,
                    memory,
                    result.path(),
                    fabric.path("library_version").asString(),
                    fabric.path("provider").asString(),
                    result.gbPerS(),
                    result.medianMs());
        }
    }

    private static String bestMemory(PrintWriter out) {
        List<Gpu> gpus = Gpu.visible();
        if (gpus.isEmpty()) {
            out.println("No GPU was found, so the blocks will be in host memory.");
        }
        return gpus.isEmpty() ? "host" : gpus.getFirst().toString();
    }
}
