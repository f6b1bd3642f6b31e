package io.kvferry.path;

import io.kvferry.fabric.Fabric;
import io.kvferry.registration.Registrar;
import java.util.function.LongSupplier;

/** What both paths work with. */
record Means(Fabric fabric, Registrar registrar, Traffic traffic, LongSupplier clockNs) {}
