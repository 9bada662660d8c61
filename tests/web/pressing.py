"""What a person does in the browser."""

from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import expect

from tests import support

expect.set_options(timeout=support.PATIENCE * 1000)

AUDIT = Path(__file__).with_name("audit.js").read_text(encoding="utf-8")


def go(page, path):
    assert page.goto(urljoin(page.url, path)).ok, path


def press(scope, label):
    scope.get_by_role("button", name=label, exact=True).click()


def told(page, words):
    expect(page.get_by_role("status")).to_contain_text(words)
