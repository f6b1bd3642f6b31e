package io.kvferry.memory;

/** Copies into a GPU's VRAM from VRAM that is mapped into its context, which can be another GPU's. */
final class CudaCrossCopier implements CrossCopier {
    private final CudaDevice device;
    private final CudaStream stream;
    private final RowPairer smallRows;

    /** Where the rows that wait for a partner come from, since a 2D copy cannot leave either allocation. */
    private long pairedSource;

    CudaCrossCopier(CudaDevice device) {
        this.device = device;
        device.makeCurrent();
        stream = new CudaStream();
        smallRows = new RowPairer(
                device.maxPitchBytes(),
                (to, toPitch, from, fromPitch, width) ->
                        stream.copy2d(Cuda.MEMORY_DEVICE, from, fromPitch, Cuda.MEMORY_DEVICE, to, toPitch, width, 2));
    }

    @Override
    public void copy(
            Segment from,
            long fromOffsetBytes,
            long fromPitchBytes,
            Segment to,
            long toOffsetBytes,
            long toPitchBytes,
            long widthBytes,
            long rows) {
        long source = Copier.addressOf(from.bytes(), fromOffsetBytes, fromPitchBytes, widthBytes, rows);
        long target = Copier.addressOf(to.bytes(), toOffsetBytes, toPitchBytes, widthBytes, rows);
        if (rows > 1 && isPitch(fromPitchBytes, widthBytes) && isPitch(toPitchBytes, widthBytes)) {
            stream.copy2d(
                    Cuda.MEMORY_DEVICE,
                    source,
                    fromPitchBytes,
                    Cuda.MEMORY_DEVICE,
                    target,
                    toPitchBytes,
                    widthBytes,
                    rows);
            return;
        }
        if (pairedSource != from.bytes().address()) {
            smallRows.flush();
            pairedSource = from.bytes().address();
        }
        for (long row = 0; row < rows; row++, source += fromPitchBytes, target += toPitchBytes) {
            if (RowPairer.takes(widthBytes)) {
                smallRows.add(to.bytes().address(), target, source, widthBytes);
            } else {
                stream.copy(source, target, widthBytes);
            }
        }
    }

    private boolean isPitch(long pitchBytes, long widthBytes) {
        return widthBytes <= pitchBytes && pitchBytes <= device.maxPitchBytes();
    }

    @Override
    public void complete(Runnable copies) {
        device.makeCurrent();
        try {
            copies.run();
            smallRows.flush();
            stream.finish();
        } catch (RuntimeException | Error e) {
            smallRows.discard();
            stream.abandon();
            throw e;
        }
    }

    @Override
    public void close() {
        device.makeCurrent();
        stream.close();
    }
}
