"""Message delivery: the MQTT connection, the outbox, the publisher thread and stdout."""
