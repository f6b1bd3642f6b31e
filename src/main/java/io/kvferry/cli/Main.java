package io.kvferry.cli;

import io.kvferry.api.StartupException;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ScopeType;

@Command(
        name = "kvferry",
        description = "Moves LLM KV-cache blocks from prefill to decode nodes.",
        subcommands = {Serve.class, Demo.class, Bench.class, Doctor.class},
        mixinStandardHelpOptions = true,
        versionProvider = Main.Version.class,
        scope = ScopeType.INHERIT)
public final class Main {
    private Main() {}

    public static void main(String[] arguments) {
        int status = commandLine().execute(arguments);
        // A node that has started lives on in its web server's thread.
        if (status != 0) {
            System.exit(status);
        }
    }

    static CommandLine commandLine() {
        return new CommandLine(new Main()).setExpandAtFiles(false).setExecutionExceptionHandler((error, command, _) -> {
            if (!(error instanceof StartupException || error instanceof CommandException)) {
                throw error;
            }
            command.getErr().println("kvferry: " + error.getMessage());
            return 1;
        });
    }

    static final class Version implements CommandLine.IVersionProvider {
        @Override
        public String[] getVersion() {
            return new String[] {"kvferry " + Main.class.getPackage().getImplementationVersion()};
        }
    }
}
