package io.kvferry.registration;

import io.kvferry.fabric.Nic;
import io.kvferry.memory.Device;
import java.util.List;

/**
 * What the self-test found for one device and one of its nearest NICs: which strategies moved bytes, and which did not.
 */
public record Pairing(Device device, Nic nic, List<Strategy> proven, List<Setback> setbacks) {}
