"""The relay benchmark: Chronograph beside Kafka Streams and Quix Streams. Run `python -m benchmarks.relay`."""
