"""Keys, TLS and secrets."""

import json
import re
import shutil
import ssl
import subprocess
import urllib.request

import grpc
import pytest
from harness import Server, free_port, redis_server, tiderank
from playwright.sync_api import expect, sync_playwright

from tiderank.client import Client, Event, TiderankError
from tiderank.protos.v1 import recommender_pb2 as pb

KEYS = {
    "read": "read-0123456789abcdef",
    "write": "write-0123456789abcdef",
    "admin": "admin-0123456789abcdef",
}
WRITES = {"RecordEvents", "StreamEvents", "UpsertItems", "DeleteItem", "MergeUser", "DeleteUser"}
FOR_ADMINS = {
    "ListEvents",
    "ListAliases",
    "DeleteEvents",
    "Restore",
    "PutScenario",
    "DeleteScenario",
    "ListParticipants",
    "RollBackModel",
    "ResumeTraining",
    "RefitModel",
}
PASSWORD = "redis-p4ssword"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, redis_url):
    flags = (
        "--api-key",
        f"an-older-key, {KEYS['admin']}",
        "--write-key",
        KEYS["write"],
        "--read-key",
        KEYS["read"],
    )
    with Server(
        tmp_path_factory.mktemp("guarded"),
        "--role",
        "server",
        "--redis-url",
        redis_url,
        "--key-prefix",
        "guarded",
        *flags,
    ) as server:
        yield server


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    )
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return folder / "cert.pem", folder / "key.pem"


@pytest.mark.parametrize("holder", [None, "a guess", *KEYS])
def test_every_call_needs_its_scope_on_both_fronts(guarded, holder):
    headers = {"authorization": f"Bearer {KEYS.get(holder, holder)}"} if holder else {}
    excluded = {"read": WRITES | FOR_ADMINS, "write": FOR_ADMINS}.get(holder, set())
    paths = guarded.http("/openapi.json")[1]["paths"]
    assert len(paths) == len(pb.DESCRIPTOR.services_by_name["Recommender"].methods)
    with grpc.insecure_channel(guarded.address, [("grpc.enable_http_proxy", 0)]) as channel:
        for path, methods in paths.items():
            ((method, operation),) = methods.items()
            name = operation["operationId"]
            expected = (
                "UNAUTHENTICATED"
                if holder not in KEYS
                else "PERMISSION_DENIED"
                if name in excluded
                else None
            )
            replies = channel.stream_stream(f"/tiderank.v1.Recommender/{name}")(
                iter([b""]), metadata=[*headers.items()]
            )
            over_http = guarded.http(path, {} if method == "post" else None, headers)[1].get("code")
            for code in (replies.code().name if not next_reply(replies) else None, over_http):
                assert (
                    code if code in ("UNAUTHENTICATED", "PERMISSION_DENIED") else None
                ) == expected, name
    assert guarded.http("/metrics", None, headers)[0] == (200 if holder in KEYS else 401)
    assert guarded.http("/readyz")[0] == 200


def next_reply(replies):
    try:
        return [*replies]
    except grpc.RpcError:
        return None


def test_the_commands_send_the_key(guarded):
    assert "Send a valid API key" in tiderank("status", "--server", guarded.address).stderr
    assert (
        tiderank("status", "--server", guarded.address, TIDERANK_API_KEY="an-older-key").returncode
        == 0
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on the PATH")
def test_the_console_asks_for_a_key_and_another_origin_gets_nothing(guarded, untrained):
    Client(guarded.address, api_key=KEYS["write"]).record_events([Event("u", "tent")])
    with sync_playwright() as playwright:
        rebinding = "--host-resolver-rules=MAP rebound.test 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[rebinding, "--no-proxy-server"]
        )
        (page := browser.new_page()).goto(f"{guarded.url}/#explore")
        page.get_by_label("API key").fill(KEYS["read"])
        assert page.locator("#list li").count() == 0
        page.keyboard.press("Enter")
        expect(page.locator("#list .name")).to_have_text("tent", timeout=20_000)

        page.goto(f"{guarded.url}/readyz")  # A page of another origin, with no policy of its own.
        body = json.dumps({"events": [{"user_id": "forged", "item_id": "x"}]})
        page.evaluate(
            "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body})",
            [f"{untrained.url}/v1/events", body],
        )
        assert untrained.client.history("forged") == []
        assert (
            page.goto(untrained.url.replace("127.0.0.1", "rebound.test") + "/v1/status").status
            == 403
        )


@pytest.mark.parametrize("keys", [(), ("--api-key", "short"), ("--api-key", " , ")])
def test_listening_beyond_loopback_without_a_sound_key_is_refused(tmp_path, keys):
    done = tiderank("serve", "--host", "0.0.0.0", "--data-dir", tmp_path / "data", *keys)
    assert (done.returncode, "needs API keys" in done.stderr) == (1, True)


def test_tls_on_both_fronts_and_to_redis_with_a_key_made_at_the_first_start(tmp_path, certificate):
    (cert, key), port, key_file = certificate, free_port(), tmp_path / "data/api-key"
    (tmp_path / "data").mkdir(0o755)
    over_tls = (
        "--tls-port",
        port,
        "--tls-cert-file",
        cert,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    )
    with redis_server(tmp_path, "--requirepass", PASSWORD, *over_tls):
        url = f"rediss://:{PASSWORD}@127.0.0.1:{port}?ssl_ca_certs={cert}"
        flags = (
            "--redis-url",
            url,
            "--tls-cert",
            cert,
            "--tls-key",
            key,
            "--api-key-file",
            key_file,
            "--dimensions",
            8,
        )
        with Server(tmp_path, *flags) as server:
            made = key_file.read_text().strip()
            client = Client(server.address, api_key=made, tls=cert)
            client.record_events([Event("u", "a"), Event("v", "b")])
            status = client.wait_until_learned(120)
            for refused in (
                Client(server.address, api_key=made, retry_seconds=0),
                Client(server.address, tls=cert),
            ):
                with pytest.raises(TiderankError):
                    refused.status()
            secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=cert))
            request = urllib.request.Request(
                re.search(r"https://\S+", server.output)[0] + "/metrics",
                headers={"authorization": f"Bearer {made}"},
            )
            metrics = (
                urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)
                .open(request)
                .read()
                .decode()
            )
            assert "tiderank_redis_up 1" in metrics
            done = tiderank(
                "recommend",
                "u",
                "--server",
                server.address,
                "--tls-ca",
                cert,
                "--api-key-file",
                key_file,
            )
            assert done.stdout.split()[:2] == ["1", "b"]
            arguments = " ".join(
                word for child in server.process.children() for word in child.cmdline()
            )
            assert not re.search(
                f"{PASSWORD}|{re.escape(made)}", f"{server.output} {status} {metrics} {arguments}"
            )
            server.stop()
            assert Client(server.start().address, api_key=made, tls=cert).status().events == 2
    assert {path.stat().st_mode & 0o077 for path in (server.data_dir, key_file)} == {0}


@pytest.mark.parametrize("password", [PASSWORD, "hunter2/x", "hunter2#x"])
def test_a_wrong_redis_url_does_not_show_its_password(tmp_path, redis_url, password):
    url = redis_url.replace("//", f"//nobody:{password}@")
    done = tiderank(
        "serve", "--data-dir", tmp_path, "--grpc-port", 0, "--http-port", 0, TIDERANK_REDIS_URL=url
    )
    assert done.returncode == 1 and "error: " in done.stderr
    assert password[:7] not in done.stdout + done.stderr
