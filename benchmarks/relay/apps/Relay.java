import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The relay on Kafka Streams: the Processor API over bytes, with a streaming JSON parser and a binary state. */
public final class Relay implements Processor<byte[], byte[], byte[], byte[]> {
    private static final JsonFactory JSON = new JsonFactory();
    private static final String PREFIX = "account/";

    private final long accountCount;
    private ProcessorContext<byte[], byte[]> context;
    private KeyValueStore<byte[], byte[]> accounts;

    private Relay(long accountCount) {
        this.accountCount = accountCount;
    }

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
        this.context = context;
        accounts = context.getStateStore("accounts");
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        long amount = 0, hops = 0, probe = 0;
        try (JsonParser parser = JSON.createParser(record.value())) {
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

        byte[] stored = accounts.get(record.key());
        ByteBuffer state = ByteBuffer.wrap(stored == null ? new byte[16] : stored.clone());
        state.putLong(0, state.getLong(0) + 1).putLong(8, state.getLong(8) + amount);
        accounts.put(record.key(), state.array());

        if (hops > 0) {
            long next = (number(record.key()) * 7919 + amount * 31 + hops) % accountCount;
            String command =
                "{\"type\":\"Add\",\"amount\":" + amount + ",\"hops\":" + (hops - 1) + ",\"probe\":" + probe + "}";
            context.forward(new Record<>(bytes(PREFIX + next), bytes(command), record.timestamp()), "hops");
        } else if (probe != 0) {
            context.forward(record.withValue(bytes(Long.toString(probe))), "done");
        }
    }

    private static long number(byte[] key) {
        long number = 0;
        for (int at = PREFIX.length(); at < key.length; at++) {
            number = number * 10 + key[at] - '0';
        }
        return number;
    }

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    private static Properties settings(String servers, String name, int commitIntervalMs) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", servers);
        settings.put("application.id", name);
        settings.put("state.dir", "state");
        settings.put("default.key.serde", Serdes.ByteArraySerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("num.stream.threads", 1);
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("commit.interval.ms", commitIntervalMs);
        // A commit that is due waits for the poll to return. At interval 0 it is made before the poll.
        settings.put("poll.ms", commitIntervalMs == 0 ? 100 : Math.min(20, Math.max(1, commitIntervalMs / 2)));
        // Never wait for one input topic so as to order it by time with the other.
        settings.put("max.task.idle.ms", -1);
        settings.put("enable.metrics.push", false);
        settings.put("retry.backoff.ms", 1);
        settings.put("buffered.records.per.partition", 20_000);
        settings.put("consumer.max.poll.records", 10_000);
        // Every commit flushes, so lingering makes batches larger and nothing later.
        settings.put("producer.linger.ms", 100);
        settings.put("producer.batch.size", 256 * 1024);
        settings.put("producer.compression.type", "lz4");
        return settings;
    }

    /** Arguments: servers, name, commit interval in ms, number of accounts, and the commands, hops and done topics. */
    public static void main(String[] args) {
        long accountCount = Long.parseLong(args[3]);
        var store = Stores
            .keyValueStoreBuilder(Stores.inMemoryKeyValueStore("accounts"), Serdes.ByteArray(), Serdes.ByteArray())
            .withCachingDisabled()
            .withLoggingEnabled(Map.of("cleanup.policy", "delete", "retention.ms", "-1"));
        Topology topology = new Topology()
            .addSource("commands", args[4], args[5])
            .addProcessor("step", () -> new Relay(accountCount), "commands")
            .addStateStore(store, "step")
            .addSink("hops", args[5], "step")
            .addSink("done", args[6], "step");
        KafkaStreams streams = new KafkaStreams(topology, settings(args[0], args[1], Integer.parseInt(args[2])));
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }
}
