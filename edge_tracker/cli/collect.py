"""The `edge-tracker collect` command."""

from __future__ import annotations

import argparse
import contextlib
import functools
import logging
import os
from typing import TYPE_CHECKING

from edge_tracker.cli import options
from edge_tracker.errors import ConfigError

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from edge_tracker.collector.service import Collector
    from edge_tracker.report.period import ReportPeriod

MAX_RETENTION_DAYS = 36_500
UNLIMITED_RETENTION = "forever"
DEFAULT_HTTP_ADDRESS = "127.0.0.1"
WEBHOOK_VARIABLE = "EDGE_TRACKER_WEBHOOK"

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Several collectors on one database share the load, and take over from one that fails."
    parser.add_argument(
        "database",
        nargs="?",
        default="edge-tracker.sqlite",
        metavar="DATABASE",
        help="a SQLite file (default: %(default)s), or postgresql://USER@HOST/NAME with the password in PGPASSWORD",
    )
    options.add_broker_arguments(parser)
    parser.add_argument(
        "--retention-days",
        type=_parse_retention_days,
        metavar="DAYS",
        help="delete all messages except counts this many days after they arrive, "
        f"or keep them '{UNLIMITED_RETENTION}'; "
        "the database remembers the value (default for a new database: 30)",
    )
    parser.add_argument(
        "--webhook",
        metavar="URL",
        help=f"post each alert and each recovery to this URL, as JSON (default: ${WEBHOOK_VARIABLE})",
    )
    parser.add_argument(
        "--http",
        dest="http_port",
        type=options.make_int_parser(0, options.MAX_PORT),
        metavar="PORT",
        help="serve the read-only live page and the Prometheus /metrics on this port",
    )
    parser.add_argument(
        "--http-address",
        metavar="ADDRESS",
        help=f"the address for --http (default: {DEFAULT_HTTP_ADDRESS}); the page has no login",
    )
    parser.add_argument(
        "--timezone",
        metavar="ZONE",
        help="for the live page and the volume alert, such as Europe/Paris (default: the system time zone)",
    )


def run_command(args: argparse.Namespace) -> None:
    from edge_tracker.collector.message_store import open_database
    from edge_tracker.collector.service import Collector
    from edge_tracker.collector.webhook import Webhook, WebhookSender
    from edge_tracker.daemon.logs import configure_logging
    from edge_tracker.daemon.signals import ShutdownSignal, exit_on_thread_exception
    from edge_tracker.report.period import ReportPeriod
    from edge_tracker.transport.connection import BrokerConnector

    if args.http_address is not None and args.http_port is None:
        raise ConfigError("--http-address requires --http PORT")
    configure_logging()
    exit_on_thread_exception()
    shutdown_signal = ShutdownSignal()
    time_zone = ReportPeriod.parse_options(args.timezone, None, None).time_zone
    webhook_url = args.webhook or os.environ.get(WEBHOOK_VARIABLE)
    webhook = Webhook(webhook_url) if webhook_url else None
    collector = Collector(BrokerConnector(options.load_mqtt_config(args)), args.database, time_zone)
    _prepare_database(args.database, args.retention_days)
    with contextlib.ExitStack() as resources:
        if args.http_port is not None:
            _start_http_server(args, collector, time_zone, resources)
        if webhook is not None:
            open_writable_database = functools.partial(open_database, args.database, create=True)
            resources.callback(WebhookSender(webhook, open_writable_database).close)
        collector.collect_messages(should_stop=lambda: shutdown_signal.is_requested)


def _parse_retention_days(text: str) -> float | str:
    if text == UNLIMITED_RETENTION:
        return text
    return options.make_float_parser(0, MAX_RETENTION_DAYS, exclude_minimum=True)(text)


def _prepare_database(database_url: str, retention_days: float | str | None) -> None:
    """Create or upgrade the database and store the retention, so that an error ends the command."""
    from edge_tracker.collector.message_store import MessageStore

    with contextlib.closing(MessageStore(database_url, create=True)) as store:
        if retention_days is not None:
            store.write_retention_days(None if isinstance(retention_days, str) else retention_days)


def _start_http_server(
    args: argparse.Namespace, collector: Collector, time_zone: ZoneInfo | None, resources: contextlib.ExitStack
) -> None:
    import threading

    from edge_tracker.collector.message_store import MessageStore, open_database
    from edge_tracker.report.builder import render_store_page
    from edge_tracker.web.fleet.api import FleetApi
    from edge_tracker.web.server import HttpServer

    def render_report(period: ReportPeriod, sensor: str) -> str:
        with contextlib.closing(MessageStore(args.database)) as store:
            return render_store_page(store, period, sensor)

    address = args.http_address or DEFAULT_HTTP_ADDRESS
    server = resources.enter_context(contextlib.closing(HttpServer(address, args.http_port, "--http")))
    api = FleetApi(functools.partial(open_database, args.database), render_report, collector.is_connected, time_zone)
    api.add_routes(server)
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    host = f"[{address}]" if ":" in address else address
    logger.info("live page: http://%s:%d/", host, server.port)
