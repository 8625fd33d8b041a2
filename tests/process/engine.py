"""An exec: engine for the tests: `engine.py SHAPE [MISBEHAVIOUR OP]`. It ranks by dot product."""

import json
import os
import signal
import subprocess
import sys
import time

SLEEPER = [sys.executable, "-c", "import time; time.sleep(120)"]
shape, misbehaviour, trigger = [*sys.argv[1:], None, None][:3]
stored = {}
options = {}


def note(name, text):
    if name in options:
        with open(options[name], "a") as file:  # noqa: PTH123
            print(text, file=file)


def flood(stream, text):
    while True:
        stream.write(text * 10_000)


def leave_a_child(then):
    note("pids", subprocess.Popen(SLEEPER).pid)
    then()


def hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(120)


def die():
    sys.exit("first words " + "." * 5000 + " \x1b[31mlast words")


def say(text):
    return lambda: os.write(1, text)


MISBEHAVIOURS = {
    "hang": lambda: leave_a_child(hang),
    "close-stdout": lambda: (os.close(1), hang()),
    "half-a-line": lambda: (os.write(1, b'{"hits": ['), hang()),
    "flood-stderr": lambda: flood(sys.stderr, "log\n"),
    "exit": lambda: leave_a_child(die),
    "exit-0": lambda: sys.exit(0),
    "signal": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "banner": say(b"Loading the model...\n"),
    "binary": say(b"\xff\xfe\x00\x1b[2J\n"),
    "twice": say(b'{"hits": []}\n{"hits": []}\n'),
    "deep": say(b"[" * 50_000 + b"\n"),
    "flood-lines": lambda: flood(sys.stdout, "y\n"),
    "flood-one-line": lambda: flood(sys.stdout, "y" * 10),
    "null": lambda: (os.write(1, b"null\n"), hang()),
    "json-log": lambda: (os.write(1, b'{"level": "info"}\n'), hang()),
    "text-score": lambda: (os.write(1, b'{"hits": [{"id": "a", "score": "high"}]}\n'), hang()),
}


def hits(query, request):
    items = request.get("candidates", stored.values())
    scored = [
        {"id": item["id"], "score": sum(float(a) * float(b) for a, b in zip(query, vector))}  # noqa: B905
        for item in items
        if item["id"] in request.get("allowed", [item["id"]]) and (vector := item["vector"])
    ]
    return sorted(scored, key=lambda hit: -hit["score"])[request.get("offset", 0) :][: request["k"]]


def answer(request):
    match request["op"]:
        case "hello":
            greeting = {"protocol": 1, "shape": shape, "metric": "dot"}
            return greeting | json.loads(options.get("greeting", "{}"))
        case "search":
            if request["k"] < 0:
                return {"error": "k is negative"}
            return {"hits": hits(request["query"], request)}
        case "search_many":
            return {"results": [hits(query, request) for query in request["queries"]]}
        case "read":
            return {"items": list(stored.values())[request["offset"] :][:2]}
        case "open" if shape == "read-only":
            stored.update({n: {"id": n, "vector": [n, 1], "metadata": {"n": n}} for n in range(5)})
        case "upsert":
            stored.update({item["id"]: item for item in request["items"]})
        case "delete":
            for item_id in request["ids"]:
                stored.pop(item_id, None)
        case "close":
            stored.clear()
    return {"ok": True}


for line in sys.stdin:
    request = json.loads(line)
    if request["op"] == "hello":
        options = request["options"]
        note("pids", os.getpid())
    note("log", line.strip())
    if request["op"] == trigger:
        MISBEHAVIOURS[misbehaviour]()
    print(json.dumps(answer(request)), flush=True)
