import ssl
import subprocess

from edge_tracker.collector.postgres import _build_connection_options


def test_private_ca_without_key_usage_is_not_checked_strictly(tmp_path):
    ca_path = tmp_path / "ca.crt"
    command = ["openssl", "req", "-new", "-x509", "-nodes", "-subj", "/CN=ca", "-extensions", "v3_ca"]
    subprocess.run([*command, "-keyout", tmp_path / "ca.key", "-out", ca_path], check=True, capture_output=True)

    url = f"postgresql://user@127.0.0.1/counts?sslmode=verify-full&sslrootcert={ca_path}"
    context = _build_connection_options(url)["ssl_context"]

    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
