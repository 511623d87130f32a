"""The wire protocol: message schema, topic table, serialization and parsing."""
