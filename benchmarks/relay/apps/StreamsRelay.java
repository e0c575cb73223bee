import java.nio.ByteBuffer;
import java.nio.file.Path;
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

/** The relay on Kafka Streams: the Processor API over bytes, with a binary state in memory. */
public final class StreamsRelay implements Processor<byte[], byte[], byte[], byte[]> {
    private final long accountCount;
    private ProcessorContext<byte[], byte[]> context;
    private KeyValueStore<byte[], byte[]> accounts;

    private StreamsRelay(long accountCount) {
        this.accountCount = accountCount;
    }

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
        this.context = context;
        accounts = context.getStateStore("accounts");
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        Command command = Command.parse(record.value());
        byte[] stored = accounts.get(record.key());
        ByteBuffer state = ByteBuffer.wrap(stored == null ? new byte[16] : stored.clone());
        state.putLong(0, state.getLong(0) + 1).putLong(8, state.getLong(8) + command.amount());
        accounts.put(record.key(), state.array());

        if (command.hops() > 0) {
            long next = (Command.account(record.key()) * 7919 + command.amount() * 31 + command.hops()) % accountCount;
            context.forward(new Record<>(Command.key(next), command.passedOn(), record.timestamp()), "hops");
        } else if (command.probe() != 0) {
            context.forward(record.withValue(Command.bytes(Long.toString(command.probe()))), "done");
        }
    }

    private static Properties settings(String servers, String name, int commitIntervalMs, int threads) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", servers);
        settings.put("application.id", name);
        settings.put("state.dir", "state");
        settings.put("default.key.serde", Serdes.ByteArraySerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("num.stream.threads", threads);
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

    /** Arguments: servers, name, commit interval in ms, threads, accounts, and the commands, hops and done topics. */
    private static AutoCloseable start(String[] args) {
        long accountCount = Long.parseLong(args[4]);
        var store = Stores
            .keyValueStoreBuilder(Stores.inMemoryKeyValueStore("accounts"), Serdes.ByteArray(), Serdes.ByteArray())
            .withCachingDisabled()
            .withLoggingEnabled(Map.of("cleanup.policy", "delete", "retention.ms", "-1"));
        Topology topology = new Topology()
            .addSource("commands", args[5], args[6])
            .addProcessor("step", () -> new StreamsRelay(accountCount), "commands")
            .addStateStore(store, "step")
            .addSink("hops", args[6], "step")
            .addSink("done", args[7], "step");
        Properties settings = settings(args[0], args[1], Integer.parseInt(args[2]), Integer.parseInt(args[3]));
        KafkaStreams streams = new KafkaStreams(topology, settings);
        streams.setUncaughtExceptionHandler(error -> {
            Host.fail(error);
            return null;
        });
        streams.start();
        return streams;
    }

    public static void main(String[] args) {
        Host.serve(Path.of(args[0]), StreamsRelay::start);
    }
}
