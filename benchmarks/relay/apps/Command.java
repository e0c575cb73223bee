import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;

/** A command and its key as the Java jobs read and write them: with a streaming parser, and no data binding. */
record Command(long amount, long hops, long probe) {
    private static final JsonFactory JSON = new JsonFactory();
    private static final String PREFIX = "account/";

    static Command parse(byte[] json) {
        long amount = 0, hops = 0, probe = 0;
        try (JsonParser parser = JSON.createParser(json)) {
            parser.nextToken();
            for (String field; (field = parser.nextFieldName()) != null; ) {
                parser.nextToken();
                switch (field) {
                    case "amount" -> amount = parser.getLongValue();
                    case "hops" -> hops = parser.getLongValue();
                    case "probe" -> probe = parser.getLongValue();
                    default -> parser.skipChildren();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return new Command(amount, hops, probe);
    }

    byte[] passedOn() {
        return bytes("{\"type\":\"Add\",\"amount\":" + amount + ",\"hops\":" + (hops - 1) + ",\"probe\":" + probe + "}");
    }

    static long account(byte[] key) {
        long number = 0;
        for (int at = PREFIX.length(); at < key.length; at++) {
            number = number * 10 + key[at] - '0';
        }
        return number;
    }

    static byte[] key(long account) {
        return bytes(PREFIX + account);
    }

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }
}
