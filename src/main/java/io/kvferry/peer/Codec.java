package io.kvferry.peer;

import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.PropertyNamingStrategies;
import tools.jackson.databind.json.JsonMapper;

/** Unknown fields are ignored, so that a newer release can add some. */
final class Codec {
    private static final JsonMapper JSON = JsonMapper.builder()
            .propertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
            .enable(DeserializationFeature.FAIL_ON_NULL_CREATOR_PROPERTIES)
            .build();

    private Codec() {}

    static byte[] encode(Message message) {
        return JSON.writeValueAsBytes(message);
    }

    static Message decode(byte[] frame) {
        return JSON.readValue(frame, Message.class);
    }
}
