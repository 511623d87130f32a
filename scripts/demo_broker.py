"""An in-process MQTT broker for the demo, so that it needs no system package."""

import asyncio

from amqtt.broker import Broker

BROKER_HOST = "127.0.0.1"


class UnbufferedQueue(asyncio.Queue):
    """A queue whose `put` returns only after the consumer has taken the item."""

    async def put(self, item):
        await super().put(item)
        await self.join()

    async def get(self):
        item = await super().get()
        self.task_done()
        return item


class DemoBroker(Broker):
    """Acknowledges a message only after taking it for delivery.

    amqtt sends PUBACK as soon as a message is in the session's queue, and stops reading that queue when the publisher
    disconnects. It would lose the last messages of a recording.
    """

    def __init__(self, port):
        listeners = {"default": {"type": "tcp", "bind": f"{BROKER_HOST}:{port}"}}
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        super().__init__({"listeners": listeners, "plugins": plugins})

    async def _client_message_loop(self, client_session, handler):
        queue = UnbufferedQueue()
        while not client_session.delivered_message_queue.empty():
            queue.put_nowait(client_session.delivered_message_queue.get_nowait())
        client_session.delivered_message_queue = queue
        await super()._client_message_loop(client_session, handler)
