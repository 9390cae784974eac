"""Against one real MLflow server on loopback, through a proxy that can be slow or go down."""

import base64
import contextlib
import http.client
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

import distfair
from distfair.tracking import calls, client, mirror
from tests.support.processes import BIN, free_port, need, serving
from tests.support.project import assert_refused
from tests.tracking.reading import artifacts, tracked_runs

PASSWORD = "hush#hush?'hush@ /hush"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    url, store = f"http://127.0.0.1:{port}", f"sqlite:///{folder}/mlflow.db"
    with client.connected(store):
        command = [BIN / "mlflow", "server", "--backend-store-uri", store, "--port", port, "--workers", 1]
    with contextlib.ExitStack() as running:
        with contextlib.chdir(folder):
            running.enter_context(serving(command, f"{url}/health", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"))
        yield url


@pytest.fixture
def proxy(server):
    """`proxy.before(request)` sees each request first. If it returns True, there is no answer."""

    class Forward(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if proxy.before(self):
                return
            with contextlib.closing(http.client.HTTPConnection(server.removeprefix("http://"))) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                answer = connection.getresponse()
                with contextlib.suppress(OSError):
                    self.send_response_only(answer.status)
                    self.end_headers()
                    self.wfile.write(answer.read())

        do_GET = do_POST = do_PUT = do_PATCH = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        proxy.before, proxy.url = lambda _: False, f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=[0.02]).start()
        yield proxy
        proxy.shutdown()


def test_a_server_that_stops_mid_run_costs_no_results(server, proxy, project, cli):
    created, logins = [], set()

    def stop_among_the_children(request):
        logins.add(base64.b64decode(request.headers["Authorization"].split()[1]).decode())
        created.extend(re.findall("runs/create", request.path))
        return len(created) > 6

    proxy.before, url = stop_among_the_children, proxy.url.replace("//", f"//someone:{PASSWORD}@")
    sweep = {"rerank": [{"kind": "far", "lambda": {"from": 0, "to": 1, "step": 0.1}}]}
    job = project.job_file(name="stopped", tracking={"enabled": True, "uri": url}, sweep=sweep)
    stopped = cli("run", job, "--out", "run")
    assert stopped.returncode == 3 and logins == {f"someone:{PASSWORD}"}
    assert "report.html" in stopped.stdout and "distfair track run" in stopped.stderr
    assert len(stopped.stderr.splitlines()) == 1 and 0 < len(tracked_runs(server, "stopped")[1]) < 12
    assert_refused(cli("track", "run"), "without its secret")

    proxy.before = lambda _: False
    sent = [cli("track", "run", "--uri", url) for _ in range(2)]
    [parent], children = tracked_runs(server, "stopped")
    assert len(children) == len({child.info.run_name for child in children}) == 12
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
    assert "hush" not in stopped.stdout + stopped.stderr + sent[0].stdout + str(parent)
    assert subprocess.run(["grep", "-r", "hush", ".", "--exclude", "job.yaml"]).returncode == 1


def test_an_upload_may_take_longer_than_a_silent_server_is_waited_for(server, proxy, stored, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr(calls, "FIRST_ANSWER_SECONDS", 1)
    stored.record.name, released = "slow", threading.Event()
    proxy.before = lambda _: released.wait(20)
    with pytest.raises(distfair.RunError, match="does not answer"):
        mirror.send(stored, proxy.url)
    released.set()

    monkeypatch.setattr(calls, "FIRST_ANSWER_SECONDS", client.FIRST_ANSWER_SECONDS)
    waits, request = {}, requests.Session.request
    monkeypatch.setattr(
        "requests.Session.request",
        lambda self, method, url, **more: (
            waits.update({url.split("/")[-1]: more["timeout"]}) or request(self, method, url, **more)
        ),
    )
    mirror.send(stored, server)
    assert waits["get-by-name"] <= 10 and waits["summary.parquet"] >= 120
    assert "summary.parquet" in artifacts(server, tracked_runs(server, "slow")[0][0])


@pytest.fixture(scope="module")
def page():
    """A browser that can reach nothing but loopback."""
    need("chromium")
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-background-networking"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.route("**/assistant/**", lambda route: route.abort())  # MLflow's would look for language models.
        yield page
        browser.close()


def open_run(page, cli, server, name):
    [link] = re.findall(r"http\S+", cli("track", name, "--uri", server).stdout)
    page.goto(link)
    page.get_by_role("link", name=name, exact=True).click()


def open_report(page):
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html", exact=True).first.click()
    report = page.frame_locator("iframe.mlflow-html-iframe")
    report.locator("html.ready.drawing").wait_for()
    return report


def test_the_printed_link_lands_on_the_runs_and_the_report_works_there(server, page, finished, cli):
    shutil.copytree(finished.folder.root, "shown")
    open_run(page, cli, server, "shown")
    page.get_by_text("Each setting tried is a child run").wait_for()
    report = open_report(page)
    expect(report.locator("#budget-text")).to_have_text("5%")
    report.locator("#budget").press("End")
    expect(report.locator("#budget-text")).to_have_text("50%")
    chart = report.locator("[data-chart]").first
    chart.scroll_into_view_if_needed()
    chart.locator(".main-svg").first.wait_for()


def test_a_review_in_mlflow_points_to_its_models_runs_and_has_no_dead_link(server, page, project, cli):
    models = {"popular": {"kind": "popularity"}, "neighbours": {"kind": "item-knn"}}
    job = project.job(name="review", models=models, sweep={})
    del job["model"]
    distfair.run(job, out="reviewed")
    open_run(page, cli, server, "reviewed")
    report = open_report(page)
    expect(report.locator(".own-report")).to_have_text(["Its own report is in the child run of this name."] * 2)
    children = tracked_runs(server, "review")[1]
    assert sorted(child.info.run_name for child in children) == sorted(models)
    assert all("report.html" in artifacts(server, child) for child in children)
