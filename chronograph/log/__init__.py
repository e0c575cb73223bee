"""The log: one narrow protocol, with Kafka and an embedded SQLite file behind it."""
