"""A server that hangs or stops, and a proxy that answers in its place."""

import re
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tiderank.client import Event


@pytest.fixture(scope="module")
def server(browser, untrained):
    untrained.client.record_events([Event("ann", "tent"), Event("bob", "kettle")])
    return untrained


@pytest.fixture
def proxy(server):
    """Serves the console under /recs/, or a page of its own while it has an `own_status`."""

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if status := proxy.own_status:
                headers, content = [("content-type", "text/html")], b"<html><h1>nginx</h1></html>"
            else:
                upstream = HTTPConnection(server.url.removeprefix("http://"))
                upstream.request(self.command, self.path.removeprefix("/recs"), body, self.headers)
                reply = upstream.getresponse()
                status, headers, content = reply.status, reply.getheaders(), reply.read()
                upstream.close()
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        proxy.own_status, proxy.url = None, f"http://127.0.0.1:{proxy.server_port}/recs/"
        threading.Thread(target=proxy.serve_forever).start()
        yield proxy
        proxy.shutdown()


def test_a_paused_worker_shows_no_healthy_figures_and_leaves_a_gap_in_the_charts(server, page):
    page.goto(server.url)
    lag, worker = page.locator("figure", has_text="Trainer lag"), server.child("worker")
    expect(lag.locator("path")).to_have_attribute("d", re.compile("L"))
    worker.suspend()
    try:
        expect(page.locator("#banners")).to_contain_text("did not answer in 5 s")
        expect(page.locator("#banners")).to_contain_text("The last figures are from")
        expect(page.locator("#state.bad")).to_have_text("No status")
        expect(lag.locator("b")).to_have_text("–")  # noqa: RUF001
        expect(page.locator("#stored")).to_have_css("opacity", "0.5")
        lines = lag.locator("path").get_attribute("d").count("M")
    finally:
        worker.resume()
    expect(page.locator("#stored")).to_have_css("opacity", "1")
    assert lag.locator("path").get_attribute("d").count("M") > lines


def test_a_name_never_stands_over_another_users_data(server, page):
    page.goto(f"{server.url}/#explore?user=ann&item=tent")
    expect(page.locator("#history .name")).to_have_text("tent")
    expect(page.locator(".verdict")).to_contain_text("has seen it")
    server.stop()
    try:
        page.get_by_label("User id").fill("bob")
        page.keyboard.press("Enter")
        titles = ["History of bob", "List for bob", "“tent” for bob"]
        expect(page.locator("#explore h2")).to_have_text(titles)
        expect(page.locator("#explore .problem")).to_have_text(
            ["The server cannot be reached."] * 3
        )
        expect(page.locator("#explore .name, .verdict")).to_have_count(0)
        expect(page.locator("#banners")).to_contain_text("cannot be reached")
    finally:
        server.start()
    expect(page.locator("#history .name")).to_have_text("kettle")
    expect(page.locator(".verdict")).to_contain_text("In the list")


@pytest.mark.parametrize("status", [502, 401, 200], ids=["error", "password", "login page"])
def test_a_proxys_page_is_named_as_such(proxy, page, status):
    page.goto(f"{proxy.url}#explore?user=ann")
    expect(page.locator("#history .name")).to_have_text("tent")
    proxy.own_status = status
    page.get_by_role("button", name="Look up").click()
    for place in ("#banners", "#history"):
        expect(page.locator(place)).to_contain_text(re.compile(f"A proxy answered.*HTTP {status}"))
    expect(page.get_by_label("API key")).to_be_hidden()
    proxy.own_status = None
    expect(page.locator("#history .name")).to_have_text("tent")
