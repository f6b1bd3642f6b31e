package io.kvferry.cli;

import io.kvferry.api.Server;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;
import picocli.CommandLine.Unmatched;

@Command(
        name = "doctor",
        description = "Check this host's libfabric, NICs, GPUs and limits, and say how to fix what is wrong.",
        customSynopsis = "kvferry doctor [--json] [--property=value]...",
        footer = {"", "It takes the same properties as serve, and exits with 1 if a requirement fails."})
final class Doctor implements Callable<Integer> {
    private record Report(boolean ok, List<Finding> findings) {}

    @Option(names = "--json", description = "Print JSON in place of text.")
    private boolean json;

    @Unmatched
    private List<String> properties = new ArrayList<>();

    @Spec
    private @Nullable CommandSpec command;

    @Override
    public Integer call() {
        List<Finding> findings = new Checkup(Server.fabricChoices(Serve.checked(properties))).run();
        Report report =
                new Report(findings.stream().noneMatch(found -> found.status() == Finding.Status.FAIL), findings);
        PrintWriter out = Objects.requireNonNull(command).commandLine().getOut();
        if (json) {
            out.println(RestNode.JSON.writerWithDefaultPrettyPrinter().writeValueAsString(report));
        } else {
            for (Finding finding : findings) {
                out.printf("%-4s  %-11s %s%n", finding.status(), finding.check(), finding.detail());
                if (!finding.fix().isEmpty()) {
                    out.printf("%17s %s.%n", "fix:", finding.fix());
                }
            }
        }
        return report.ok() ? 0 : 1;
    }
}
