import pytest

from edge_tracker.collector.webhook import Webhook
from edge_tracker.errors import ConfigError
from tests.collector.support import WebhookReceiver, make_health_message, run_query, start_collector
from tests.support.message_factory import publish_messages
from tests.support.servers import wait_until

PAYLOAD = '{"id": "1", "status": "firing"}'


def test_each_change_is_posted_once_across_restarts_and_webhook_errors(broker, database_url):
    publish_messages(broker.port, [make_health_message(state="down")], retain=True)
    with WebhookReceiver() as receiver:
        receiver.status_code = 500
        with start_collector(broker, database_url, "--webhook", receiver.url) as collector:
            collector.wait_for_log("HTTP status 500; retrying")
            collector.stop_process()
            assert "secret-path" not in collector.read_log()

        receiver.status_code = 200
        with start_collector(broker, database_url, "--webhook", receiver.url) as collector:
            wait_until(lambda: receiver.notifications, description="the alert")
            collector.stop_process()

        with start_collector(broker, database_url, "--webhook", receiver.url) as collector:
            publish_messages(broker.port, [make_health_message(state="down"), make_health_message()], retain=True)
            wait_until(lambda: len(receiver.notifications) > 1, description="the recovery")
            collector.stop_process()

    assert receiver.list_changes() == [("camera_down", "firing"), ("camera_down", "resolved")]
    alert, recovery = receiver.notifications
    assert (alert["text"], alert["id"]) == ("Alert: pole/north: camera down", recovery["id"])
    assert run_query(database_url, "SELECT count(*) FROM notifications") == [(0,)]


def test_webhook_sends_credentials_and_treats_redirect_as_failure():
    with WebhookReceiver() as receiver:
        webhook = Webhook(receiver.url.replace("//", "//user:secret@"))
        assert webhook.post_notification(PAYLOAD) is None
        receiver.status_code = 302
        assert webhook.post_notification(PAYLOAD) == "HTTP status 302"

    assert receiver.request_headers[0]["Authorization"] == "Basic dXNlcjpzZWNyZXQ="
    assert receiver.request_headers[0]["Idempotency-Key"] == "1-firing"


@pytest.mark.parametrize(
    "url", ["localhost/hook", "ftp://localhost/", "http://", "http://localhost:x/", "http://localhost/a b"]
)
def test_webhook_rejects_invalid_url(url):
    with pytest.raises(ConfigError, match="expected an http"):
        Webhook(url)
