"""A real server, on loopback."""

import json
import subprocess
import sys
import time

import httpx2

from shuoshu.launching import python_command


class Server:
    def __init__(self, *flags, cwd=None):
        self.flags, self.cwd, self.port = flags, cwd, 0
        self.start()

    def start(self):
        arguments = map(str, ("serve", "--json", "--port", self.port, *self.flags))
        command, environment = python_command("shuoshu", *arguments)
        self.process = subprocess.Popen(
            command, env=environment, cwd=self.cwd, stdout=subprocess.PIPE, stderr=sys.__stderr__
        )
        self.url = json.loads(self.process.stdout.readline())["url"]
        self.port = httpx2.URL(self.url).port
        self.http = httpx2.Client(
            base_url=f"http://127.0.0.1:{self.port}", timeout=120, trust_env=False
        )

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.http.close()
        self.process.terminate()
        self.process.communicate()


def wait_for(condition):
    for _ in range(2400):
        if result := condition():
            return result
        time.sleep(0.05)
    raise AssertionError("It never happened.")
