"""The console of a server that needs keys."""

import pytest
from harness import Server
from playwright.sync_api import expect

KEYS = {scope: f"{scope}-0123456789abcdef" for scope in ("read", "write", "api")}


@pytest.fixture(scope="module")
def server(browser, redis_url, tmp_path_factory):
    flags = ["--role", "server", "--redis-url", redis_url, "--key-prefix", "signing-in"]
    flags += [f"--{scope}-key={key}" for scope, key in KEYS.items()]
    with Server(tmp_path_factory.mktemp("keys"), *flags) as server:
        yield server


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_a_wrong_key_is_told_apart_from_none_and_the_metrics_open_with_the_right_one(server, page):
    page.goto(server.url)
    expect(page.get_by_role("dialog")).to_contain_text("This server needs an API key.")
    expect(page.locator("body")).not_to_contain_text("Bearer")
    sign_in(page, "wrong")
    expect(page.get_by_role("dialog")).to_contain_text("does not know that key")
    sign_in(page, f" Bearer {KEYS['read']} ")
    expect(page.locator("#stored")).to_contain_text("Events")
    page.get_by_role("link", name="Metrics").click()
    expect(page.locator("#metrics")).to_contain_text("tiderank_redis_up 1")
    page.reload()
    expect(page.locator("#metrics")).to_contain_text("tiderank_redis_up 1")
    expect(page.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize("scope", ["read", "write"])
def test_saving_asks_for_the_admin_key_and_keeps_the_draft(server, page, scope):
    page.goto(f"{server.url}/#scenarios?tab=new")
    sign_in(page, KEYS[scope])
    page.get_by_label("Name", exact=True).fill(scope)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#editor .problem")).to_contain_text("needs the admin key")
    page.get_by_role("button", name="Use another key").click()
    sign_in(page, KEYS["api"])
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".menu [aria-current]")).to_have_text(scope)
