"""The status page, in headless Chromium."""

import json
import os
import shutil
import signal

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service as DriverService
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from harness import wait_until
from harness.rowfold import Rowfold
from harness.service import Service
from index.mock_opensearch import MockOpenSearch

CHROMIUM_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                  "--disable-background-networking", "--disable-component-update", "--disable-sync"]
XSS_KEY = '<img src=x onerror="window.injected=1">'
TOKENS = {"token": "write-token", "read_token": "read-token"}
PHONE_SCREEN = {"width": 375, "height": 667, "deviceScaleFactor": 1, "mobile": True}
# Runs before the page's scripts. It shortens the refresh interval, so that a test does not wait for it.
FAST_REFRESH_SCRIPT = """
const setTimer = setTimeout;
window.setTimeout = (callback, delay) => setTimer(callback, callback.name === "refreshStatus" ? 300 : delay);
"""

pytestmark = pytest.mark.xdist_group("chromium")


def find_executable(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH; scripts/test installs it")


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = find_executable("chromium")
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    driver_service = DriverService(find_executable("chromedriver"))
    with webdriver.Chrome(service=driver_service, options=options) as chromium:
        chromium.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": FAST_REFRESH_SCRIPT})
        yield chromium


class StatusPage:
    def __init__(self, browser, service):
        self.browser, self.service = browser, service

    def start_service_and_load_page(self, *arguments, **settings):
        """Configures the service, exports one run, starts the service and loads the page."""
        self.service.configure(*arguments, **settings)
        self.service.rowfold.export()
        self.service.start()
        self.load()

    def load(self):
        self.drain_request_urls()
        self.browser.get(self.service.url)

    def find_element(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def get_texts(self, selector):
        """Returns the text of each visible match of `selector`, read atomically with respect to refreshes."""
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter(node => node.checkVisibility()).map(node => node.textContent)", selector)

    def wait_for_element(self, selector, text=""):
        try:
            wait_until(lambda: any(text in content for content in self.get_texts(selector)),
                       f"`{text}` in {selector}")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.find_element('body').text[:3000]}") from None

    def wait_until_hidden(self, selector):
        wait_until(lambda: not self.get_texts(selector), f"{selector} to be hidden")

    def wait_for_refresh(self):
        previous_summary = self.get_texts("#summary")
        wait_until(lambda: self.get_texts("#summary") != previous_summary, "a page refresh")

    def get_focused_text(self):
        return self.browser.switch_to.active_element.text

    def list_enabled_buttons(self):
        return set(self.get_texts("main button:not([aria-disabled])"))

    def is_in_viewport(self, selector):
        return self.browser.execute_script(
            "const {top, bottom} = document.querySelector(arguments[0]).getBoundingClientRect();"
            "return top >= 0 && bottom <= innerHeight + 1", selector)

    def click_element(self, selector):
        """Centers the element first, so that a notification does not cover it."""
        self.wait_for_element(f"{selector}:not([aria-disabled])")
        element = self.find_element(selector)
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    def click_and_confirm(self, selector):
        self.click_element(selector)
        self.browser.switch_to.alert.accept()

    def look_up(self, key):
        self.wait_for_element("#lookup-key")
        self.find_element("#lookup-key").clear()
        self.find_element("#lookup-key").send_keys(key, Keys.ENTER)

    def set_download_directory(self, directory):
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior",
                                     {"behavior": "allow", "downloadPath": str(directory)})

    def submit_resend(self, keys):
        self.wait_for_element("#keys")
        self.find_element("#keys").clear()
        self.find_element("#keys").send_keys(keys)
        self.click_element("#send")

    def enter_token(self, token):
        self.wait_for_element("#token")
        self.find_element("#token").send_keys(token, Keys.ENTER)

    def drain_request_urls(self):
        """Returns the URLs that the browser has requested since the previous call."""
        events = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        return [event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"]


@pytest.fixture
def page(browser, service):
    yield StatusPage(browser, service)
    browser.get("about:blank")
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    # Content security policy violations and uncaught exceptions appear in the browser log.
    assert [entry for entry in browser.get_log("browser")
            if entry["level"] == "SEVERE" and entry["source"] != "network"] == []


def test_page_shows_runs_charts_and_dictionaries_using_only_own_origin(db, rowfold, service, page):
    fields = {"id": "id", "body": "body", "tag": {"lookup": "tag", "by": "id"}}
    page.start_service_and_load_page({"item": {**db.create_items(1200), "shards": 6, "fields": fields}},
                                     {"tag": db.create_items(7, table="tag")})
    page.wait_for_element("#dataset-item td", rowfold.list_visible_runs()[0].name)
    assert "1,200" in page.get_texts("#dataset-item td")
    assert page.get_texts("#summary .badge") == ["healthy"]
    page.wait_for_element("#dataset-item figure", "Shard sizes")
    size_bars, duration_bars = page.browser.find_elements(By.CSS_SELECTOR, "#dataset-item .bars")
    assert size_bars.get_attribute("d").count("z") == duration_bars.get_attribute("d").count("z") == 6
    assert size_bars.size["height"] > 10
    wait_until(lambda: {"tag", "7"} <= set(page.get_texts("#dictionaries td")), "the dictionary's entries")
    db.execute_unlogged("INSERT INTO tag (id, body) VALUES (8, 'new')")
    page.click_element("[data-action=refresh-dictionary]")
    page.wait_for_element("#notification.good", "Entries: 8")
    request_urls = page.drain_request_urls()
    assert f"{service.url}/status" in request_urls
    assert [url for url in request_urls if not url.startswith((f"{service.url}/", "data:"))] == []


def test_export_is_throttled_started_and_cancelled(db, service, page):
    page.start_service_and_load_page({"item": db.create_items(300)})
    page.wait_for_element("#throttle-state", "no rate limit")
    page.find_element("#throttle-rate").send_keys("1", Keys.ENTER)
    page.wait_for_element("#throttle-state", "at most 1 row a second")
    page.click_element("[data-action=export]")
    page.wait_for_element("#dataset-item", "Exporting for")
    assert page.get_focused_text() == "Cancel export"
    page.click_and_confirm("[data-action=cancel-export]")
    page.wait_for_element("#notification.good", "Cancelled the export of item")
    page.click_element("[data-action=export]")
    page.wait_for_element("#dataset-item", "Exporting for")
    page.click_element("[data-action=cancel-export]")
    page.browser.switch_to.alert.dismiss()
    assert len(service.list_runs()) == 1
    page.click_element("#throttle-lift")
    wait_until(lambda: page.get_texts("#dataset-item td").count("300") == 2, "a second run")


@pytest.mark.skip_if_trait("select-only", "a periodic sweep may already be running")
def test_sweep_is_cancelled_and_started_again(db, service, page):
    page.start_service_and_load_page({"item": db.create_items(300)})
    db.execute_unlogged("UPDATE item SET body = 'unlogged' WHERE id = 290")
    service.post("/throttle?rows_per_second=1")
    page.click_element("[data-action=sweep]")
    page.click_and_confirm("[data-action=cancel-sweep]")
    page.wait_for_element("#dataset-item", "A cancelled one starts again")
    service.post("/throttle?rows_per_second=0")
    page.click_element("[data-action=sweep]")
    page.wait_for_element("#dataset-item", "The last took")
    assert [message.key for message in service.wait_for(service.read_messages, "a feed message")] == ["290"]


def test_failed_key_stays_text_and_is_looked_up_and_retried(db, service, page):
    db.execute("CREATE TABLE note (name VARCHAR(100) PRIMARY KEY, body LONGTEXT)")
    page.start_service_and_load_page({"item": db.create_items(1), "note": {"table": "note"}},
                                     max_document="1KiB")
    db.execute("INSERT INTO note VALUES (%s, REPEAT('x', 2000))", [XSS_KEY])
    page.wait_for_element("#failed td", "max_document")
    assert XSS_KEY in page.get_texts("#failed .wrap")
    assert page.browser.title == "rowfold: 1 fault"
    page.click_element("#failed [data-action=look-up]")
    page.wait_for_element("#explanation .badge", "failed")
    page.click_element("#failed [data-action=resend]")
    page.wait_for_element("#answer li", f"note {XSS_KEY} failed")
    page.submit_resend("1")
    page.wait_for_element("#answer li", "item 1 sent")
    page.click_element("[data-action=retry-failed]")
    page.wait_for_element("#answer li", f"note {XSS_KEY} failed")
    db.execute_unlogged("UPDATE note SET body = name")
    page.click_element("#explanation [data-action=resend]")
    page.wait_for_element("#explanation .badge", "current")
    page.wait_until_hidden("#failed")
    page.wait_for_element("#dataset-note .totals", "failed attempts")
    page.click_element("#lookup-submit")
    page.wait_for_element("#document pre", f'"body": {json.dumps(XSS_KEY)}')
    assert page.browser.execute_script("return [document.images.length, window.injected]") == [0, None]


def test_resend_answer_names_keys_and_tells_excluded_from_absent_on_a_phone(db, service, page):
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE_SCREEN)
    page.start_service_and_load_page({"item": {**db.create_items(30), "where": "id <> 3"}})
    page.submit_resend("02, 3\n99")
    page.wait_for_element("#answer li", "item 99 deleted, as it is absent")
    excluded, _, sent = page.get_texts("#answer li")
    assert excluded.startswith("item 3 deleted, as it is excluded") and excluded.endswith("id <> 3")
    assert (sent, page.get_texts("#answer .warn")) == ("item 2 sent", ["Sent 1 document and 2 deletes."])
    assert page.is_in_viewport("#answer") and page.get_focused_text() == "Resend"
    assert {(message.key, message.op) for message in service.read_messages()} == {
        ("2", "upsert"), ("3", "delete"), ("99", "delete")}
    page.submit_resend(",".join(map(str, range(4, 30))))
    page.wait_for_element("#answer li", "and 6 more")
    page.submit_resend("1, abc")
    page.wait_for_element("#answer .bad", "abc")
    assert page.browser.execute_script("return document.documentElement.scrollWidth") == PHONE_SCREEN["width"]
    buttons = page.browser.find_elements(By.CSS_SELECTOR, "main button")
    assert min(button.size["height"] for button in buttons) >= 44


def test_lookup_shows_exact_numbers_and_only_the_start_of_a_large_document(db, page, tmp_path):
    db.execute("CREATE TABLE note (name VARCHAR(9) PRIMARY KEY, total DECIMAL(30, 2), body LONGTEXT);"
               "INSERT INTO note VALUES ('a/b?%', 12345678901234567890123.10, '{\"a\": [1, 2]}'),"
               " ('large', 0, REPEAT('\u20ac', 5500000))")
    page.start_service_and_load_page({"note": {"table": "note"}})
    page.look_up("a/b?%")
    page.wait_for_element("#document pre")
    assert page.get_texts("#document pre") == [
        '{\n  "name": "a/b?%",\n  "total": 12345678901234567890123.10,\n  "body": "{\\"a\\": [1, 2]}"\n}']
    assert page.get_texts("#explanation .badge") == ["current"]
    page.look_up("large")
    page.wait_for_element("#document", "The first 64 KiB of 15.7 MiB")
    [preview] = page.get_texts("#document pre")
    assert len(preview) < 64 * 1024 and preview.endswith("\u20ac")
    page.set_download_directory(tmp_path)
    page.click_element("#document a")
    wait_until((tmp_path / "note-large.json").exists, "the download")
    assert len(json.loads((tmp_path / "note-large.json").read_text())["body"]) == 5_500_000
    page.look_up("missing")
    page.wait_for_element("#explanation .badge", "absent")
    assert page.get_texts("#document") == []
    page.look_up("..")
    page.wait_for_element("#explanation .bad", "use the rowfold command")


def test_paused_feed_shows_backlog_and_queued_answer_ends(db, service, page):
    page.start_service_and_load_page({"item": db.create_items(5)})
    page.click_element("[data-action=pause]")
    page.wait_for_element("#summary .warn", "feed paused")
    assert "unknown" in page.get_texts("#dataset-item dd") and page.get_focused_text() == "Resume"
    page.submit_resend("2")
    page.wait_for_element("#answer .warn", "Queued 1 key; not delivered yet, because the feed is paused")
    page.look_up("2")
    page.wait_for_element("#explanation .badge", "pending")
    page.click_element("[data-action=resume]")
    page.wait_for_element("#answer .good", "processed 1 key")
    page.wait_for_element("#explanation .badge", "current")
    assert [message.key for message in service.read_messages()] == ["2"]


def test_auto_refresh_preserves_form_input_and_focus(db, page):
    page.start_service_and_load_page({"item": db.create_items(5), "other": db.create_items(5, table="other")})
    page.wait_for_element("#resend")
    page.find_element("#dataset [value=other]").click()
    keys_input = page.find_element("#keys")
    keys_input.send_keys("1, 2")
    page.wait_for_refresh()
    assert keys_input.get_attribute("value") == "1, 2"
    assert page.browser.switch_to.active_element == keys_input
    assert page.find_element("#dataset").get_attribute("value") == "other"


def test_tokens_are_checked_and_read_token_downloads_but_cannot_write(db, rowfold, page, tmp_path):
    page.start_service_and_load_page({"item": db.create_items(5)}, http=TOKENS)
    page.wait_for_element("#login", "needs a token")
    page.enter_token("invalid-token")
    page.wait_for_element("#login", "is invalid")
    assert page.get_texts("#dataset-item") == []
    page.enter_token("read-token")
    page.wait_for_element("#summary", "read-only")
    assert page.list_enabled_buttons() == {"Look up", "Files"}

    page.set_download_directory(tmp_path)
    run = rowfold.read_latest_run()
    part_name = run.files[0]["name"]
    page.click_element("[data-action=list-files]")
    page.click_element(f"[data-file='{part_name}']")
    wait_until((tmp_path / part_name).exists, "the download")
    assert (tmp_path / part_name).read_bytes() == (run.directory / part_name).read_bytes()
    assert not [url for url in page.drain_request_urls() if "read-token" in url or url.startswith("blob:")]
    page.click_element("#files form button")
    assert page.get_focused_text() == "Files"

    page.click_element("#change-token")
    page.enter_token("write-token")
    page.wait_until_hidden("#login")
    page.click_element("#change-token")
    page.enter_token("mistyped-token")
    page.wait_for_element("#login", "previous one remains")
    page.browser.refresh()
    page.submit_resend("1")
    page.wait_for_element("#answer .good", "Sent 1")
    assert page.browser.execute_script("return [localStorage.length, document.cookie]") == [0, ""]
    page.click_element("#sign-out")
    page.wait_for_element("#login", "needs a token")
    assert page.get_texts("main") == [] and page.browser.execute_script("return sessionStorage.length") == 0


def test_requests_to_a_stalled_service_time_out_and_their_errors_end(db, service, page):
    page.start_service_and_load_page({"item": db.create_items(5)})
    page.wait_for_element("#dataset-item")
    page.browser.execute_script("window.createTimeout = AbortSignal.timeout;"
                                "AbortSignal.timeout = delay => createTimeout.call(AbortSignal, delay / 100)")
    service.process.send_signal(signal.SIGSTOP)
    try:
        page.wait_for_element("#unreachable", "Cannot get the service status: no response within 10 s")
        assert page.browser.title == "rowfold: unreachable" and page.get_texts("#summary .bad")
        page.submit_resend("1")
        page.wait_for_element("#answer .bad", "no response within 30 s")
        page.click_element("[data-action=export]")
        page.wait_for_element("#notification.bad", "Cannot start the export of item")
        page.browser.execute_script("AbortSignal.timeout = createTimeout")
    finally:
        service.process.send_signal(signal.SIGCONT)
    page.wait_for_element("#answer .warn", "responds again")
    assert page.get_texts("#unreachable, #notification") == []


def test_header_and_title_warn_of_fault_that_is_not_critical(db, rowfold, service, page):
    page.start_service_and_load_page({"item": db.create_items(1)})
    page.wait_for_element("#summary .good", "healthy")
    assert page.browser.title == "rowfold"
    rowfold.config_path.write_text(rowfold.config_path.read_text().replace("threads:", "<b>threads:"))
    service.reload()
    page.wait_for_element("#faults p", "<b>threads")
    assert (page.browser.title, page.get_texts("#summary .warn")) == ("rowfold: 1 fault", ["1 fault"])


def test_manual_standby_is_promoted(db, service, page):
    service.configure({"item": db.create_items(5)}, feed={"standby": True})
    service.start(feed_state="standby")
    page.load()
    page.look_up("1")
    page.wait_for_element("#explanation", "does not have the publisher's state")
    assert "Resend" not in page.list_enabled_buttons()
    page.click_and_confirm("[data-action=promote]")
    page.wait_for_element("#feed .badge", "running")
    assert "Resend" in page.list_enabled_buttons()


@pytest.mark.extended
def test_elected_standby_names_the_publisher(db, kafka, service, page, tmp_path):
    kafka.create_topic("item.control", 1)
    datasets = {"item": db.create_items(5)}
    (tmp_path / "publisher").mkdir()
    with Rowfold(tmp_path / "publisher", db) as publisher_program:
        publisher = Service(publisher_program)
        service.configure(datasets, feed={"failover": "auto"})
        publisher.configure(datasets, feed={"failover": "auto"}, kafka=service.rowfold.config["kafka"])
        publisher.start()
        service.start(feed_state="standby")
        page.load()
        page.wait_for_element("#feed", f"The publisher is {publisher.get_status()['feed']['publisher']}.")
        assert page.get_texts("#feed .badge") == ["standby"] and "Resend" in page.list_enabled_buttons()
        publisher.stop()
        page.wait_for_element("#feed", "This host publishes")


@pytest.mark.extended
def test_kafka_outage_warns_and_queued_answer_ends(kafka, item_service, page):
    page.load()
    page.wait_for_element("#summary .good")
    kafka.stop_broker()
    page.submit_resend("1")
    page.wait_for_element("#faults", "Kafka")
    assert "fault" in page.browser.title and page.get_texts("#feed .good") == []
    page.wait_for_element("#answer .warn", "Queued 1 key")
    page.wait_for_element("#feed figure", "Pending keys")
    kafka.start_broker()
    page.wait_for_element("#answer li", "item 1 current")
    page.wait_for_element("#summary .good")


@pytest.mark.extended
def test_locked_dataset_is_shown_as_blocked(db, page):
    page.start_service_and_load_page({"item": db.create_items(5)})
    with db.connect_to_source() as connection:
        connection.query("LOCK TABLES item WRITE")
        page.look_up("1")
        page.wait_for_element("#explanation .bad", "lock")
        page.wait_for_element("#dataset-item .badge", "blocked")
    page.wait_until_hidden("#dataset-item .badge")


@pytest.mark.extended
def test_index_shows_its_state_and_rejected_keys(db, service, page):
    with MockOpenSearch() as cluster:
        page.start_service_and_load_page({"item": {**db.create_items(5), "index": {"url": cluster.url}}})
        page.wait_for_element("#dataset-item .index .badge", "following")
        page.wait_for_element("#dataset-item .index", f"serves {cluster.aliases['item']}")
        cluster.item_fault = lambda key: 400 if key == "2" else None
        db.execute("UPDATE item SET body = 'new'")
        page.click_element(".index [data-action=look-up]")
        page.wait_for_element("#explanation h3", "item 2")
        service.stop()


@pytest.mark.extended
def test_destinations_show_delivery_and_failure(db, service, page, tmp_path):
    (tmp_path / "file").touch()
    destinations = {"lake": {"url": str(tmp_path / "lake")}, "broken": {"url": str(tmp_path / "file/lake")}}
    page.start_service_and_load_page({"item": db.create_items(5)}, destinations=destinations)
    page.wait_for_element("#destinations p.bad", "item: ")
    page.wait_for_element("#destinations .badge", "delivered")
    assert sorted(page.get_texts("#destinations .badge")) == ["delivered", "failing"]
    assert service.list_runs()[0]["run"] in page.get_texts("#destinations td")
