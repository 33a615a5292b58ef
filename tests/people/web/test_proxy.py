"""The manual's nginx block, in a real nginx on this machine."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

MANUAL = (Path(__file__).parents[3] / "docs/guides/serve.md").read_text()
BLOCK = re.search(r"location /trees/ \{.*?\n\}", MANUAL, re.DOTALL)[0]
SETTINGS = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {}
http {
    access_log access.log;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server { listen 127.0.0.1:PORT; BLOCK }
}
"""


@pytest.mark.parametrize("as_documented", [True, False])
def test_no_log_holds_an_id_while_the_server_is_away(served, folder, as_documented):
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if nginx is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install nginx.")
    server = served()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    block = BLOCK.replace("http://127.0.0.1:8000/", server.address)
    if not as_documented:  # the control: the test can see a leak
        block = re.sub("error_log.*", "", block)
    Path("nginx.conf").write_text(SETTINGS.replace("PORT", str(port)).replace("BLOCK", block))
    words = [nginx, "-p", f"{folder}/", "-c", "nginx.conf", "-e", "error.log"]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
    with subprocess.Popen(words) as proxy, client:
        try:
            for _ in range(200):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            assert "page.js" in client.get("/trees?id=SECRET", follow_redirects=True).text
            assert client.post("/trees/api/start?id=SECRET", json={}).json()["state"]["step"] == 0
            server.stop()
            assert client.post("/trees/api/open?id=SECRET", json={}).status_code == 502
        finally:
            proxy.terminate()
    logs = "".join(path.read_text() for path in folder.glob("*.log"))
    assert ("SECRET" not in logs) == as_documented
