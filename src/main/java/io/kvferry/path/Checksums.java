package io.kvferry.path;

/** Which of its pulls a node checks with CRC32C. A source does as it is asked. */
public enum Checksums {
    NONE,
    PACKED,
    /** The direct and mapped paths too, at the price of copying each byte out of both pools again. */
    ALL
}
