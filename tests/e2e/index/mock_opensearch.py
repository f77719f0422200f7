"""A minimal OpenSearch API with fault injection. It keeps no tombstone version for a deleted document."""

import fnmatch
import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

DISCONNECT = "disconnect"


def make_error_response(status, error_type):
    return {"status": status, "error": {"type": error_type, "reason": "injected by the test"}}


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            response = self.server.route_request(self.command, urlsplit(self.path).path, body, self.headers)
        if response == DISCONNECT:
            self.close_connection = True
            return
        payload = json.dumps(response, separators=(",", ":")).encode()
        self.send_response(response.get("status", 200))
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_PUT = do_POST = do_DELETE = serve_request

    def log_message(self, *_):
        pass


class MockOpenSearch(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.indexes, self.aliases = {}, {}
        self.credentials = self.api_key = None
        # Fault hooks: a truthy result is the HTTP status to fail with. `bulk_fault` may return DISCONNECT.
        self.bulk_fault = lambda body: None
        self.item_fault = lambda key: None
        self.is_index_overloaded = lambda name: False
        self.writes = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def get_documents(self, alias):
        with self.lock:
            documents = self.indexes[self.aliases[alias]]["documents"] if alias in self.aliases else {}
            return {key: text for key, (_, text) in documents.items()}

    def get_metadata(self, alias):
        return self.indexes[self.aliases[alias]]["mappings"]["_meta"]["rowfold"]

    def route_request(self, method, path, body, headers):
        authorization = headers.get("Authorization", "")
        if self.api_key and authorization != f"ApiKey {self.api_key}":
            return {"status": 401, "error": f"invalid credentials: {authorization}"}
        if self.credentials and authorization != "Basic " + b64encode(self.credentials.encode()).decode():
            return make_error_response(401, "security_exception")
        match method, path.strip("/").split("/"):
            case "POST", ["_aliases"]:
                add_action = json.loads(body)["actions"][0]["add"]
                self.aliases[add_action["alias"]] = add_action["index"]
            case "POST", [name, "_bulk"]:
                return self._apply_bulk(name, body)
            case "PUT", [name]:
                self.indexes[name] = {**json.loads(body), "documents": {}}
            case "DELETE", [name]:
                del self.indexes[name]
            case "PUT", [name, "_mapping"]:
                self.indexes[name]["mappings"].update(json.loads(body))
            case "GET", [name, "_mapping"]:
                names = fnmatch.filter(self.indexes, self.aliases.get(name, name))
                return {name: {"mappings": self.indexes[name]["mappings"]} for name in names}
        return {}

    def _apply_bulk(self, name, body):
        if fault := self.bulk_fault(body) or (self.is_index_overloaded(name) and 429):
            return fault if fault == DISCONNECT else make_error_response(fault, "request_fault")
        documents = self.indexes.setdefault(name, {"mappings": {}, "documents": {}})["documents"]
        lines, items = iter(body.splitlines()), []
        for line in lines:
            [(operation, action)] = json.loads(line).items()
            text = next(lines).decode() if operation == "index" else None
            items.append({operation: self._write_document(documents, action["_id"], action["version"], text)})
        return {"errors": any("error" in result for item in items for result in item.values()),
                "items": items}

    def _write_document(self, documents, key, version, text):
        if fault := self.item_fault(key):
            return make_error_response(fault, "item_fault")
        if key in documents and documents[key][0] >= version:
            return make_error_response(409, "version_conflict_engine_exception")
        self.writes.append((key, text))
        if text is None:
            return {"status": 200 if documents.pop(key, None) else 404}
        documents[key] = version, text
        return {"status": 201}
