import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** The relay without hops on Flink: keyed state on the heap, and every state written to Kafka exactly once. */
public final class FlinkRelay {
    /** Gives the account, the amount and the probe. */
    static final class Parse implements KafkaRecordDeserializationSchema<Tuple3<Long, Long, Long>> {
        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Tuple3<Long, Long, Long>> out) {
            Command command = Command.parse(record.value());
            out.collect(Tuple3.of(Command.account(record.key()), command.amount(), command.probe()));
        }

        @Override
        public TypeInformation<Tuple3<Long, Long, Long>> getProducedType() {
            return Types.TUPLE(Types.LONG, Types.LONG, Types.LONG);
        }
    }

    /** Gives keys and values. A probe's key is empty. */
    static final class Step extends RichFlatMapFunction<Tuple3<Long, Long, Long>, Tuple2<byte[], byte[]>> {
        private transient ValueState<long[]> account;

        @Override
        public void open(OpenContext context) {
            var type = PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;
            account = getRuntimeContext().getState(new ValueStateDescriptor<>("account", type));
        }

        @Override
        public void flatMap(Tuple3<Long, Long, Long> command, Collector<Tuple2<byte[], byte[]>> out) throws Exception {
            long[] state = account.value();
            if (state == null) {
                state = new long[2];
            }
            state[0] += 1;
            state[1] += command.f1;
            account.update(state);
            byte[] value = ByteBuffer.allocate(16).putLong(state[0]).putLong(state[1]).array();
            out.collect(Tuple2.of(Command.key(command.f0), value));
            if (command.f2 != 0) {
                out.collect(Tuple2.of(new byte[0], Command.bytes(command.f2.toString())));
            }
        }
    }

    /** One sink writes both topics, so that a probe is in the transaction of its state. */
    record Route(String states, String done) implements KafkaRecordSerializationSchema<Tuple2<byte[], byte[]>> {
        @Override
        public ProducerRecord<byte[], byte[]> serialize(Tuple2<byte[], byte[]> out, KafkaSinkContext sink, Long time) {
            return new ProducerRecord<>(out.f0.length == 0 ? done : states, out.f0, out.f1);
        }
    }

    private static Configuration settings(String checkpointIntervalMs, String folder) {
        return Configuration.fromMap(Map.ofEntries(
            Map.entry("execution.checkpointing.interval", checkpointIntervalMs + " ms"),
            Map.entry("execution.checkpointing.mode", "EXACTLY_ONCE"),
            Map.entry("execution.checkpointing.dir", folder),
            Map.entry("state.backend.type", "hashmap"),
            Map.entry("pipeline.object-reuse", "true"),
            Map.entry("pipeline.generic-types", "false"),
            Map.entry("restart-strategy.type", "none"),
            Map.entry("rest.bind-address", "127.0.0.1"),
            Map.entry("jobmanager.bind-host", "127.0.0.1"),
            Map.entry("taskmanager.bind-host", "127.0.0.1")
        ));
    }

    /** Arguments: servers, name, interval in ms, parallelism, a folder's URI, and the commands, states and done topics. */
    private static AutoCloseable start(String[] args) throws Exception {
        int parallelism = Integer.parseInt(args[3]);
        var source = KafkaSource.<Tuple3<Long, Long, Long>>builder()
            .setBootstrapServers(args[0])
            .setTopics(args[5])
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setDeserializer(new Parse())
            .setProperty("isolation.level", "read_committed")
            .setProperty("max.poll.records", "10000")
            .setProperty("enable.metrics.push", "false")
            .setProperty("register.consumer.metrics", "false")
            .build();
        var sink = KafkaSink.<Tuple2<byte[], byte[]>>builder()
            .setBootstrapServers(args[0])
            .setRecordSerializer(new Route(args[6], args[7]))
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(args[1])
            .setProperty("transaction.timeout.ms", "600000")
            .setProperty("retry.backoff.ms", "1")
            .setProperty("enable.metrics.push", "false")
            .setProperty("register.producer.metrics", "false")
            // Every checkpoint flushes, so lingering makes batches larger and nothing later.
            .setProperty("linger.ms", "100")
            .setProperty("batch.size", Integer.toString(256 * 1024))
            .setProperty("compression.type", "lz4")
            .build();

        var environment = StreamExecutionEnvironment.createLocalEnvironment(parallelism, settings(args[2], args[4]));
        var commands = environment.fromSource(source, WatermarkStrategy.noWatermarks(), "commands");
        KeySelector<Tuple3<Long, Long, Long>, Long> account = command -> command.f0;
        // A single task has all keys, so it can do without the exchange and its serialisation.
        var keyed = parallelism == 1
            ? DataStreamUtils.reinterpretAsKeyedStream(commands, account, Types.LONG)
            : commands.keyBy(account, Types.LONG);
        keyed.flatMap(new Step()).sinkTo(sink);

        JobClient job = environment.executeAsync(args[1]);
        var result = job.getJobExecutionResult();
        var alarm = result.whenComplete((ended, error) -> Host.fail(error));
        return () -> {
            alarm.cancel(false);
            job.cancel();
            result.exceptionally(cancelled -> null).join();
        };
    }

    public static void main(String[] args) {
        Host.serve(Path.of(args[0]), FlinkRelay::start);
    }
}
