package io.kvferry;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.NullMarked;
import org.junit.jupiter.api.Test;

/** The package table of docs/architecture.md. */
class ArchitectureTest {
    private static final JavaClasses PRODUCT = new ClassFileImporter()
            .withImportOption(ImportOption.Predefined.DO_NOT_INCLUDE_TESTS)
            .importPackages("io.kvferry");

    private static final Map<String, List<String>> MAY_USE = Map.of(
            "layout", List.of(),
            "memory", List.of(),
            "fabric", List.of(),
            "registration", List.of("memory", "fabric"),
            "pool", List.of("layout", "memory", "fabric", "registration"),
            "peer", List.of("layout"),
            "path", List.of("layout", "memory", "fabric", "registration", "pool", "peer"),
            "transfer", List.of("layout", "memory", "fabric", "registration", "pool", "peer", "path"),
            "api", List.of("layout", "memory", "fabric", "registration", "pool", "peer", "path", "transfer"),
            "cli", List.of("layout", "memory", "fabric", "registration", "pool", "peer", "path", "transfer", "api"));

    @Test
    void everyClassIsInAPackageOfTheTable() {
        classes()
                .should()
                .resideInAnyPackage(packages(List.copyOf(MAY_USE.keySet())))
                .check(PRODUCT);
    }

    @Test
    void aPackageUsesOnlyWhatTheTableAllows() {
        MAY_USE.forEach((name, allowed) -> {
            List<String> forbidden = MAY_USE.keySet().stream()
                    .filter(other -> !other.equals(name) && !allowed.contains(other))
                    .toList();
            noClasses()
                    .that()
                    .resideInAPackage("io.kvferry." + name)
                    .should()
                    .dependOnClassesThat()
                    .resideInAnyPackage(packages(forbidden))
                    .check(PRODUCT);
        });
    }

    @Test
    void onlyTheApiKnowsSpring() {
        noClasses()
                .that()
                .resideOutsideOfPackage("io.kvferry.api")
                .should()
                .dependOnClassesThat()
                .resideInAnyPackage("org.springframework..", "reactor..", "io.netty..")
                .check(PRODUCT);
    }

    @Test
    void thePlannerIsPure() {
        classes()
                .that()
                .resideInAPackage("io.kvferry.layout")
                .should()
                .onlyDependOnClassesThat()
                .resideInAnyPackage(
                        "io.kvferry.layout",
                        "java.lang",
                        "java.lang.invoke",
                        "java.lang.runtime",
                        "java.util",
                        "java.util.function",
                        "java.util.stream",
                        "org.jspecify..")
                .check(PRODUCT);
    }

    @Test
    void nullAwaySeesEveryPackage() {
        assertThat(PRODUCT.stream().map(JavaClass::getPackage).distinct())
                .hasSize(MAY_USE.size())
                .allMatch(found -> found.isAnnotatedWith(NullMarked.class));
    }

    private static String[] packages(List<String> names) {
        return names.stream().map(name -> "io.kvferry." + name).toArray(String[]::new);
    }
}
