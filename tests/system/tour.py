"""Takes a generated client through every operation of the OpenAPI document.

A driver reads one call from each line of its input: `tag`, `operation`, `parameters` and, where they apply, `body`,
`body_type`, `file` and `reply_type`. It answers with a line that holds `value` (the typed reply, as JSON again),
`bytes` (in base64) or `error`. A relay between it and the service shows what really went each way.
"""

import base64
import json
import math
import threading
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

JSON = "application/json"
ABSENT = "(absent)"
JOB_SECONDS = 300


class Relay(BaseHTTPRequestHandler):
    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = b""
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return content

    def forward(self):
        headers = [item for item in self.headers.items() if item[0].lower() != "transfer-encoding"]
        reply = self.server.client.request(self.command, self.path, headers=headers, content=self.body())
        self.server.replies.append(reply)
        self.send_response(reply.status_code)
        for name in {"content-type", "content-disposition"} & reply.headers.keys():
            self.send_header(name, reply.headers[name])
        self.send_header("Content-Length", len(reply.content))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply.content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def relay(url):
    """Gives an address that leads to `url`, and a list that collects the replies."""
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server,
        httpx.Client(base_url=url, timeout=JOB_SECONDS, trust_env=False) as server.client,
    ):
        server.replies = []
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", server.replies
        finally:
            server.shutdown()


def class_name(schema):
    return schema.get("$ref", "").rpartition("/")[2] or None


def differences(expected, found, schema, schemas, where=""):
    """Where `found` says something other than `expected`. A client may spell out a documented default."""
    schema = schemas.get(class_name(schema), {}) | schema
    if isinstance(expected, dict) and isinstance(found, dict):
        for name in expected | found:
            field = schema.get("properties", {}).get(name, {})
            due = expected.get(name, field.get("default", ABSENT))
            yield from differences(due, found.get(name, ABSENT), field, schemas, f"{where}/{name}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, schema.get("items", {}), schemas, f"{where}/{index}")
    elif not alike(expected, found, schema):
        yield f"{where}: {expected!r:.200} became {found!r:.200}"


def alike(expected, found, schema):
    if {type(expected), type(found)} <= {int, float}:
        return math.isclose(expected, found, rel_tol=1e-14)  # R writes 15 digits.
    if schema.get("format") == "date-time" and ABSENT not in (expected, found):
        gap = datetime.fromisoformat(expected) - datetime.fromisoformat(found)
        return abs(gap) < timedelta(milliseconds=1)  # JavaScript keeps no more.
    return type(expected) is type(found) and expected == found


def examples(content):
    if "example" in content:
        return [content["example"]]
    return [example["value"] for example in content["examples"].values()]


def sample_values(parameter):
    """One value that the document gives for a parameter, or none."""
    schema = parameter["schema"]
    choices = [choice["enum"][0] for choice in schema.get("anyOf", [schema]) if "enum" in choice]
    return [*schema.get("examples", []), *choices, *([schema["default"]] if "default" in schema else [])][:1]


def turn(route):
    """Things are made before they are read, and read before they are cancelled or deleted."""
    method, path = route
    return method == "delete", path.endswith("/cancel"), "{id}" in path or method == "get"


class Tour:
    def __init__(self, document, driver, replies, folder, sends_records):
        self.schemas = document["components"]["schemas"]
        self.operations = {
            (method, path): operation
            for path, item in document["paths"].items()
            for method, operation in item.items()
        }
        self.driver, self.replies, self.folder, self.sends_records = driver, replies, folder, sends_records
        self.faults, self.answered, self.made = [], set(), {}

    def take(self):
        """Returns what the client got wrong."""
        for route in sorted(self.operations, key=turn):
            for call in self.calls(route):
                reply = self.call(route, **call)
                if reply.status_code == 202:
                    self.follow(route[1], reply.json()["id"])
                elif reply.status_code == 201:
                    self.made.setdefault(route[1], reply.json())
            if route == ("get", "/v1/jobs/{id}/artifacts/{name}"):
                self.download_each_kind(route)
        missed = [f"{method} {path}" for method, path in self.operations.keys() - self.answered]
        return self.faults + [f"{route} was never answered" for route in missed]

    def parameters(self, route, place):
        return {p["name"]: p for p in self.operations[route].get("parameters", []) if p["in"] == place}

    def calls(self, route):
        method, path = route
        given = {name: sample_values(p)[0] for name, p in self.parameters(route, "path").items()}
        if "id" in given:
            given["id"] = self.made[path.partition("/{id}")[0]]["id"]
        content = self.operations[route].get("requestBody", {}).get("content")
        if not content:
            yield {"parameters": given}
            for name, parameter in self.parameters(route, "query").items() if method == "get" else ():
                yield from ({"parameters": given | {name: value}} for value in sample_values(parameter))
            return
        for body in examples(content[JSON]):
            if "multipart/form-data" in content:
                (file := self.folder / "records.json").write_text(json.dumps(body))
                yield {"parameters": given, "file": str(file)}
            if "multipart/form-data" not in content or self.sends_records:
                yield {"parameters": given, "body": body, "body_type": class_name(content[JSON]["schema"])}

    def follow(self, path, job_id):
        route, deadline = ("get", f"{path}/{{id}}"), time.monotonic() + JOB_SECONDS
        given = {"id": job_id} | ({"wait": 30} if "wait" in self.parameters(route, "query") else {})
        while not (job := self.call(route, parameters=given).json())["done"]:
            assert time.monotonic() < deadline, job
            time.sleep(0.1)
        assert job["status"] == "succeeded", job
        self.made.setdefault(path, job)
        self.made.setdefault("/v1/jobs", job)

    def download_each_kind(self, route):
        first = {}
        for job in self.made.values():
            for artifact in job.get("artifacts", []):
                first.setdefault(artifact["media_type"], {"id": job["id"], "name": artifact["name"]})
        assert {"text/html", "image/png"} <= first.keys()
        for given in first.values():
            self.call(route, parameters=given)

    def call(self, route, **call):
        operation = self.operations[route]
        [success] = (reply for status, reply in operation["responses"].items() if status.startswith("2"))
        content = success.get("content", {})
        schema = next(iter(content.values()), {}).get("schema", {})
        call |= {
            "tag": operation["tags"][0],
            "operation": operation["operationId"],
            "reply_type": class_name(schema),
        }
        self.replies.clear()
        print(json.dumps(call), file=self.driver.stdin, flush=True)
        line = self.driver.stdout.readline()
        assert line, f"The driver ended at {route}"
        answer = json.loads(line)
        assert len(self.replies) == 1, (route, answer)
        [reply] = self.replies
        assert reply.is_success, (route, reply.text, reply.request.content[:2000])
        self.answered.add(route)
        faults = [*self.request_faults(route, call, reply.request), *self.reply_faults(schema, reply, answer)]
        self.faults += [f"{call['operation']}: {fault}" for fault in faults[:5]]
        return reply

    def request_faults(self, route, call, request):
        given = call["parameters"]
        if (request.method.lower(), request.url.path) != (route[0], route[1].format(**given)):
            yield f"the request was {request.method} {request.url.path}"
        for name in given.keys() & self.parameters(route, "query").keys():
            if name not in request.url.params:
                yield f"the parameter {name} was not sent"
        if "body" in call:
            schema = self.operations[route]["requestBody"]["content"][JSON]["schema"]
            yield from differences(call["body"], json.loads(request.content), schema, self.schemas, "request")

    def reply_faults(self, schema, reply, answer):
        if "error" in answer:
            yield answer["error"][-1000:]
        elif schema.get("format") == "binary":
            if base64.b64decode(answer.get("bytes", "")) != reply.content:
                yield f"{reply.url.path} did not arrive byte for byte"
        elif schema:
            expected = reply.text if schema.get("type") == "string" else reply.json()
            yield from differences(expected, answer.get("value"), schema, self.schemas, "reply")
