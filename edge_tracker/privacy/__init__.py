"""The only builder of messages and the only privacy gate. Does no I/O, reads no clock, starts no thread."""
