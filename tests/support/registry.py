"""A small Schema Registry on loopback. It follows the REST documentation of Confluent's, as far as it goes."""

import json
import re
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class LocalRegistry(ThreadingHTTPServer):
    def __init__(self, credentials=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.authorization = credentials and f"Basic {b64encode(credentials.encode()).decode()}"
        self.entries = {}
        self.subjects = {}
        self.requests = []
        self.outage = None
        """The status and body with which it answers everything, or "hang up"."""
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def add(self, subject, schema, **more):
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema), **more}
        id = next((id for id, known in self.entries.items() if known == entry), max(self.entries, default=0) + 1)
        self.entries[id] = entry
        if id not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(id)
        return id

    def answer(self, method, path, body):
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            return self.entries.get(int(found[1])) or _error(40403, "Schema not found")
        if not (found := re.fullmatch(r"/subjects/([^/]+)/versions(?:/(\d+))?", path)):
            return _error(404, "HTTP 404 Not Found")
        subject = unquote(found[1])
        if method == "POST":
            more = {"references": body["references"]} if body.get("references") else {}
            return {"id": self.add(subject, body["schema"], **more)}
        if subject not in self.subjects:
            return _error(40401, "Subject not found")
        if not 1 <= (version := int(found[2])) <= len(self.subjects[subject]):
            return _error(40402, "Version not found")
        id = self.subjects[subject][version - 1]
        return {"subject": subject, "version": version, "id": id, **self.entries[id]}


def _error(code, message):
    return {"error_code": code, "message": message}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        registry.requests.append(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if outage := registry.outage:
            return None if outage == "hang up" else self._send(*outage, "text/html")
        if registry.authorization and self.headers.get("Authorization") != registry.authorization:
            answer = _error(401, "Unauthorized")
        else:
            answer = registry.answer(self.command, urlsplit(self.path).path, body)
        status = int(str(answer.get("error_code", 200))[:3])
        return self._send(status, json.dumps(answer), "application/vnd.schemaregistry.v1+json")

    do_POST = do_GET

    def _send(self, status, text, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
