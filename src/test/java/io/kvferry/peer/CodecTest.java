package io.kvferry.peer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.layout.Format;
import io.kvferry.layout.Layout;
import io.kvferry.layout.TokenRange;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class CodecTest {
    @Test
    void aPeerThatKnowsOnlyTcpMayLeaveOutAllThatIsOptional() {
        Format format = new Format("m", 1, 1, 1, "x", 1);
        Layout layout = Layout.dense(format, format.whole(), 1, 1, "LBHNK");
        TokenRange tokens = new TokenRange(0, 1);
        Message.Grant grant = new Message.Grant("ticket", List.of("00"), Optional.empty());

        for (Message message : List.of(
                new Message.Open(1, new Message.OfferRef("pool", "id"), Optional.empty()),
                new Message.Opened(1, layout, tokens, 1, Optional.empty()),
                new Message.Send(1, layout, List.of(layout.shard()), tokens, 1, grant))) {
            String frame = new String(Codec.encode(message), UTF_8).replaceAll(",\"\\w+\":null", "");

            assertThat(frame).doesNotContain("initiators", "reach", "spares");
            assertThat(Codec.decode(frame.getBytes(UTF_8))).isEqualTo(message);
        }
    }
}
