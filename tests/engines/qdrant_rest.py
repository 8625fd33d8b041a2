"""Qdrant's REST API in front of its local mode, for the real HTTP client to talk to.

The server itself is in no package registry. This answers what the adapter asks, and no more.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic_core import to_json
from qdrant_client import QdrantClient, models


def answer(db, method, route, name, body):
    match method, route:
        case "GET", "collections":
            return db.get_collections()
        case "GET", "aliases":
            return db.get_aliases()
        case "GET", "exists":
            return {"exists": db.collection_exists(name)}
        case "GET", "":
            return db.get_collection(name)
        case "PUT", "":
            return db.create_collection(name, models.CreateCollection(**body).vectors)
        case "DELETE", "":
            return db.delete_collection(name)
        case "PUT", "points":
            return db.upsert(name, models.PointsList(**body).points)
        case "POST", "points":
            return db.retrieve(name, body["ids"], body["with_payload"], body["with_vector"])
        case "POST", "points/delete":
            return db.delete(name, models.PointIdsList(**body))
        case "POST", "points/query/batch":
            return db.query_batch_points(name, models.QueryRequestBatch(**body).searches)
        case "POST", "points/scroll":
            page = {"limit": body["limit"], "offset": body.get("offset")}
            points, rest = db.scroll(name, **page, with_vectors=body["with_vector"])
            return {"points": points, "next_page_offset": rest}
    raise ValueError(f"No route for {method} {route}")


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, reply = self.result(self.path.partition("?")[0].strip("/").split("/", 2), body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(to_json(reply, inf_nan_mode="null"))  # As Qdrant writes them.

    do_GET = do_PUT = do_POST = do_DELETE = respond

    def result(self, path, body):
        server = self.server
        if path == [""]:
            return 200, {"title": "qdrant", "version": "0.0.0"}
        if server.outage or self.headers.get("api-key") != server.api_key:
            return server.outage or 401, {"status": {"error": "Not now."}}
        name, route = (None, path[0]) if len(path) == 1 else (path[1], "".join(path[2:]))
        try:
            with server.lock:
                return 200, {"result": answer(server.db, self.command, route, name, body)}
        except Exception as error:
            return 400, {"status": {"error": str(error)}}

    def log_message(self, *_):
        pass


@contextmanager
def serving(api_key=None):
    """Yields the server. Set its `outage` to a status, and it answers with nothing else."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.db, server.lock = QdrantClient(":memory:"), threading.Lock()
        server.api_key, server.outage = api_key, None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
