import asyncio

from scripts.demo import run_demo
from scripts.demo_broker import DemoBroker
from tests.support.message_factory import publish_messages
from tests.support.servers import Subscriber, find_free_port, wait_until

BURST_MESSAGE_COUNT = 100


class SlowDemoBroker(DemoBroker):
    """Delivers more slowly than it reads, as it does on a busy machine."""

    async def _handle_message_delivery(self, *arguments):
        await asyncio.sleep(0.005)
        return await super()._handle_message_delivery(*arguments)


def test_demo_receives_tracks_and_writes_report(short_clip, tmp_path):
    asyncio.run(run_demo(short_clip, tmp_path))

    assert (tmp_path / "messages.jsonl").read_text().count('/tracks"') > 5
    assert (tmp_path / "report" / "index.html").exists()


def test_demo_broker_delivers_burst_from_publisher_that_disconnects_at_once():
    port = find_free_port()
    payloads = [str(index) for index in range(BURST_MESSAGE_COUNT)]

    def publish_and_receive():
        with Subscriber(port, "burst") as subscriber:
            publish_messages(port, [("burst", payload) for payload in payloads])
            wait_until(lambda: len(subscriber.messages) == len(payloads), timeout_seconds=10)
            return subscriber.get_texts("burst")

    async def run_with_broker():
        broker = SlowDemoBroker(port)
        await broker.start()
        try:
            return await asyncio.to_thread(publish_and_receive)
        finally:
            await broker.shutdown()

    assert asyncio.run(run_with_broker()) == payloads
