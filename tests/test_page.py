"""The writing desk, in a real browser."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import Server

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(not BROWSER, reason="Chromium is not on the PATH.")
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def server(trained):
    shutil.copytree(trained.model_path.parent, "model/柳湾")
    with Server() as server:
        yield server


@pytest.fixture
def visit(browser):
    context, faults = browser.new_context(locale="zh-CN"), []

    def visit(url):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on(
            "request", lambda r: r.url.startswith(("http://127.0.0.1", "blob:")) or faults.append(r)
        )
        page.goto(url)
        expect(page.locator("#editor")).to_have_attribute("contenteditable", "true")
        return page

    yield visit
    context.close()
    assert not faults


@pytest.fixture
def page(visit, server):
    page = visit(server.url)
    expect(page.locator("[name=model]")).to_have_value("柳湾")
    return page


def text_of(page):
    return "\n".join(page.locator("#editor p").all_text_contents())


def settle(page):
    expect(page.locator("#continue")).to_be_visible()
    expect(page.locator("#saved")).to_have_attribute("data-state", "saved")
    return text_of(page)


def stored():
    return sorted(
        json.loads(path.read_bytes())["text"] for path in Path("data/drafts").glob("*.json")
    )


def test_continuing_from_the_cursor_retrying_and_undoing(page):
    page.keyboard.insert_text("阿菱道：\n<b>尾</b>")
    page.keyboard.press("Control+Home")
    page.keyboard.press("End")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#editor .m").first).to_be_visible()
    first = settle(page)
    page.click("#retry")
    second = settle(page)

    assert first != second
    assert all(re.fullmatch("阿菱道：.{99,}\n<b>尾</b>", text, re.S) for text in (first, second))
    assert page.locator("#editor .w").all_text_contents() == ["阿菱道：", "<b>尾</b>"]
    page.keyboard.press("Control+z")
    assert text_of(page) == "阿菱道：\n<b>尾</b>"
    page.click("#redo")
    assert [settle(page)] == stored() == [second]
    page.reload()
    expect(page.locator("#editor .m").first).to_be_visible()
    with page.expect_download() as download:
        page.click("#export")
    assert Path(download.value.path()).read_text(encoding="utf-8") == second


def test_one_of_three_is_chosen(page):
    page.keyboard.insert_text("话说")
    page.click("#alternatives")
    cards = page.locator("#cards button:enabled")
    expect(cards).to_have_count(3)
    texts = cards.all_text_contents()

    cards.nth(1).click()

    assert len(set(texts)) == 3
    assert settle(page) == "话说" + texts[1]


def test_escape_stops_the_writing(page):
    page.locator("[name=length]").evaluate("slider => { slider.max = slider.value = 20000 }")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#editor .m").first).to_be_visible()

    page.keyboard.press("Escape")

    assert 0 < len(settle(page)) < 16_000


def test_a_copied_run_is_marked(page, tale):
    line = json.dumps({"index": 0, "text": f"𠮷{tale[300:320]}☃"})
    page.route("**/api/write", lambda route: route.fulfill(body=line + "\n"))

    page.click("#continue")

    expect(page.locator("#editor .c")).to_have_text([tale[300:320]])


def test_typing_editing_and_an_input_method(page):
    keys, session = page.keyboard, page.context.new_cdp_session(page)

    def compose(spelling, result):
        for end in range(1, len(spelling) + 1):
            typed = {"text": spelling[:end], "selectionStart": end, "selectionEnd": end}
            session.send("Input.imeSetComposition", typed)
        session.send("Input.insertText", {"text": result})

    compose("nihao", "你好")
    keys.press("Enter")
    keys.type("ab🐒")
    keys.press("Backspace")
    keys.press("ArrowLeft")
    compose("shu", "书")
    compose("x", "")
    keys.type("c")
    assert text_of(page) == "你好\na书cb"
    keys.press("Home")
    keys.press("Backspace")
    keys.press("Enter")
    keys.press("Enter")
    assert [settle(page)] == stored() == ["你好\n\na书cb"]
    keys.press("Control+a")
    compose("wan", "完")
    assert [settle(page)] == stored() == ["完"]
    while page.locator("#undo").is_enabled():
        keys.press("Control+z")
    assert text_of(page) == ""


def test_two_tabs_never_overwrite_each_other(page, visit):
    page.keyboard.insert_text("开头")
    settle(page)
    other = visit(page.url)
    other.keyboard.insert_text("乙")
    settle(other)

    page.keyboard.insert_text("甲")

    expect(page.locator("#notice")).to_contain_text("副本")
    settle(page)
    assert stored() == ["开头乙", "开头甲"]


def test_what_is_typed_while_the_server_is_dead_survives_closing_the_tab(page, visit, server):
    page.keyboard.insert_text("开头")
    settle(page)
    server.kill()
    page.keyboard.insert_text("后来")
    expect(page.locator("#saved")).to_have_attribute("data-state", "unsaved")
    page.close()

    server.start()

    assert [text_of(visit(server.url))] == stored() == ["开头后来"]


def test_a_phone_has_no_sideways_scroll_in_either_language(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.click("#show-controls")

    for word in ("续写", "Continue"):
        expect(page.locator("#continue")).to_have_text(word)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.click("#language")


def test_from_a_txt_to_a_draft_with_a_stop_on_the_way(visit, tale):
    Path("书.txt").write_text(
        f"本书来自www.example.com免费txt小说下载站\n{tale}", encoding="gb18030"
    )
    with Server("--token", "secret") as server:
        page = visit(server.url)
        page.set_input_files("#book", "书.txt")
        expect(page.locator("#removed")).to_contain_text("www.example.com")
        page.fill("#minutes", "0.6")
        page.click("#start-training")
        expect(page.locator("#loss")).to_contain_text("损失")
        page.click("#stop-training")
        page.click("#resume-training")
        expect(page.locator("#log")).to_contain_text("Resuming")
        page.click("#use-model", timeout=90_000)
        expect(page.locator("#previews li").first).to_be_attached()

        page.click("#continue")

        expect(page.locator("#editor .m").first).to_be_visible()
        assert page.locator("[name=model]").input_value() == "书"
