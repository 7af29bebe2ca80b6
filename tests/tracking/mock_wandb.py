"""A W&B server on the loopback, which keeps what it is sent. It speaks only what the client uses."""

import gzip
import json
import re
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENTITY = "tester"


class MockWandb(ThreadingHTTPServer):
    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self.runs = {}  # by id
        self.views = []
        self.requests = 0
        self.silent = False  # whether it takes requests and never answers
        # An HTTP status by which to turn a request down, or None. `what` is a GraphQL operation or
        # "file_stream", and `run` is an id or None.
        self.refusal = lambda what, run: None
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def by_name(self):
        return {run["displayName"]: run for run in list(self.runs.values())}

    def reaches(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.01)
        return condition()

    def graphql(self, operation, variables):
        answer = getattr(self, f"_{operation}", None)
        return answer(variables) if answer else {}

    def stream(self, run, body):
        for name, kept in {"wandb-history.jsonl": "history", "wandb-summary.json": "summaries"}.items():
            run[kept] += map(json.loads, body.get("files", {}).get(name, {}).get("content", []))
        if body.get("complete"):
            run["state"] = {0: "finished", 255: "killed"}.get(body.get("exitcode", 0), "failed")

    def _Viewer(self, variables):
        return {"viewer": {"id": "u", "entity": ENTITY, "username": ENTITY, "teams": {"edges": []}}}

    def _UpsertBucket(self, variables):
        name = variables["name"] or variables["id"]
        given = {key: value for key, value in variables.items() if value is not None} | {"state": "running"}
        run = self.runs.setdefault(name, {"history": [], "summaries": []} | given)
        run |= given
        project = {
            "id": "p",
            "name": run["project"],
            "entity": {"id": "e", "name": run.get("entity", ENTITY)},
        }
        bucket = {"id": name, "name": name, "displayName": run.get("displayName"), "project": project}
        return {"upsertBucket": {"bucket": bucket, "inserted": True}}

    def _RunResumeStatus(self, variables):
        run = self.runs.get(variables["name"])
        bucket = run and {
            "id": run["name"],
            "name": run["name"],
            "config": run["config"],
            "summaryMetrics": json.dumps(run["summaries"][-1] if run["summaries"] else {}),
            "historyLineCount": len(run["history"]),
            "historyTail": json.dumps([json.dumps(row) for row in run["history"][-1:]]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "wandbConfig": '{"t": 1}',
        }
        return {"model": {"id": "p", "name": "p", "entity": {"id": "e", "name": ENTITY}, "bucket": bucket}}

    def _CreateRunFiles(self, variables):
        files = [{"name": name, "uploadUrl": f"{self.url}/storage"} for name in variables["files"]]
        return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}

    def _ServerFeaturesQuery(self, variables):
        return {"serverInfo": {"features": []}}

    _GetDefaultEntity = _Viewer

    def _Runs(self, variables):
        wanted = json.loads(variables["filters"])
        edges = [
            {"node": {"id": name, "name": name, "state": run["state"], "config": "{}"}, "cursor": name}
            for name, run in list(self.runs.items())
            if (run["groupName"], run["state"]) == (wanted["group"], wanted["state"])
            and (run["project"], run.get("entity", ENTITY)) == (variables["project"], variables["entity"])
            and name in wanted.get("name", {"$in": [name]})["$in"]
        ]
        runs = {"edges": edges, "pageInfo": {"endCursor": None, "hasNextPage": False}}
        return {"project": {"runCount": len(edges), "readOnly": False, "runs": runs} if self.runs else None}

    def _View(self, variables):
        found = [view for view in self.views if view["name"] == variables["viewName"]]
        return {"project": {"allViews": {"edges": [{"node": view | {"id": "v"}} for view in found]}}}

    def _UpsertView2(self, variables):
        self.views.append(variables)
        return {"upsertView": {"view": {"id": "v", "name": variables["name"]}, "inserted": True}}


class _Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self._answer(200, {})

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(gzip.decompress(content) if self.headers["Content-Encoding"] == "gzip" else content)
        self.server.requests += 1
        if self.path == "/graphql":
            variables = body.get("variables") or {}
            what, run = (
                re.search(r"(?:query|mutation)\s+(\w+)", body["query"]).group(1),
                variables.get("name"),
            )
        else:
            what, run = "file_stream", self.path.split("/")[-2]
        if self.server.silent:
            self.server.closing.wait()
        elif status := self.server.refusal(what, run):
            self._answer(status, {"errors": [{"message": f"turned down with {status}"}]})
        elif what == "file_stream":
            self.server.stream(self.server.runs[run], body)
            self._answer(200, {})
        else:
            self._answer(200, {"data": self.server.graphql(what, variables)})

    def _answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def offline_runs(folder):
    return sorted((folder / "wandb").glob("offline-run-*"))


def steps(run):
    return [row["round"] for row in run["history"]]
