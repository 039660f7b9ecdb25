import json
import re
from pathlib import Path

COMMITTED = json.loads((Path(__file__).parents[2] / "openapi" / "openapi.json").read_text())


def nodes(node):
    yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from nodes(child)


def test_the_committed_document_is_current(client):
    assert client.get("/openapi.json").json() == COMMITTED, "Run `make openapi`"


def test_the_document_keeps_the_rules_that_generated_clients_need():
    for node in filter(lambda node: isinstance(node, dict), nodes(COMMITTED["components"]["schemas"])):
        assert node.get("type") != "null"
        assert "prefixItems" not in node
        assert not isinstance(node.get("default"), list)
        assert node.get("type") != "number" or node["format"] == "double"
    assert [name for name in COMMITTED["components"]["schemas"] if not name.isalnum()] == []


def test_the_document_keeps_the_rules_that_the_python_client_needs():
    for name, schema in COMMITTED["components"]["schemas"].items():
        if "d" in (fields := list(schema.get("properties", {}))):
            assert (fields[-1], schema["additionalProperties"]) == ("d", False), name
            assert "d" not in schema.get("required", []), f"{name}: required fields are read first"
    for path, item in COMMITTED["paths"].items():
        for reply in (reply for operation in item.values() for reply in operation["responses"].values()):
            content = reply.get("content", {})
            if any(kind["schema"].get("format") == "binary" for kind in content.values()):
                assert next(iter(content)) == "application/octet-stream", path


def test_the_docs_page_needs_no_other_host(client):
    assets = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(assets) >= 2
    assert all(asset.startswith("/") and client.get(asset).status_code == 200 for asset in assets)


def test_every_example_runs(client):
    routes = [
        (method, path, operation)
        for path, item in COMMITTED["paths"].items()
        for method, operation in item.items()
    ]
    (upload,) = (
        operation for method, path, operation in routes if (method, path) == ("post", "/v1/datasets")
    )
    records = upload["requestBody"]["content"]["application/json"]["example"]
    client.post("/v1/datasets", json=records)
    for method, path, operation in routes:
        examples = {
            p["name"]: p["schema"]["examples"][0]
            for p in operation.get("parameters", [])
            if p["in"] == "path"
        }
        bodies = [None]
        if content := operation.get("requestBody", {}).get("content", {}).get("application/json"):
            bodies = (
                [content["example"]]
                if "example" in content
                else [e["value"] for e in content["examples"].values()]
            )
        for body in bodies:
            reply = client.request(method, path.format(**examples), json=body)
            # The examples that cancel or delete name an id that nothing has, so that trying them does no harm.
            assert reply.is_success or (reply.status_code == 404 and examples == {"id": "0" * 24}), (
                path,
                reply.text,
            )
            if reply.status_code == 202:
                job = client.finish(reply.json())
                assert client.get(f"/v1/jobs/{job['id']}/artifacts/report.html").is_success, job
