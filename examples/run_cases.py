"""Runs the cases of `rankproof export json` on a search function: a model to port.

It uses nothing of rankproof. Usage: python run_cases.py cases.json search.py:search
"""

import json
import math
import runpy
import sys
from itertools import cycle, islice, pairwise


class FunctionStore:
    """Hands `search(query, candidates, k, threshold)` everything written so far."""

    offers = frozenset({"threshold", "delete", "function"})

    def __init__(self, function):
        self.function = function
        self.items = []

    def upsert(self, items):
        self.delete([item_id for item_id, _ in items])
        self.items += items

    def delete(self, ids):
        gone = set(ids)
        self.items = [item for item in self.items if item[0] not in gone]

    def search(self, query, k, **options):
        hits = self.function(query, list(self.items), k, **options)
        return [(item_id, float(score)) for item_id, score in hits]


def fault_in(hits, k, answer, sign):
    unseen = {hit["id"]: hit for hit in answer["hits"] + answer.get("near_misses", [])}
    if not answer["fewest"] <= len(hits) <= k:
        return f"{len(hits)} hits came back"
    for position, (item_id, score) in enumerate(hits):
        expected = unseen.pop(item_id, None)
        if expected is None:
            return f"{item_id!r} should not be there"
        if not expected["low"] <= score <= expected["high"]:
            return f"{item_id!r} scored {score}, not {expected['score']}"
        before_id, before = hits[max(position - 1, 0)]
        if sign * score > sign * before:
            return f"{item_id!r} beats the hit before it"
        if answer.get("ties_by_id") and score == before and item_id < before_id:
            return f"{item_id!r} ties with {before_id!r}, and should come first"
    lost = [hit["id"] for hit in answer["hits"] if hit["id"] in unseen and not hit.get("optional")]
    return f"{lost[0]!r} is missing" if lost else None


def perform(step, store, padding):
    """Make the call. Return a list of hits for each of its queries."""

    def floats(vector):  # float() reads "NaN" and "Infinity" too.
        return [float(element) for element in vector] + [0.0] * padding * (len(vector) > 1)

    options = {"threshold": float(step["threshold"])} if "threshold" in step else {}
    if step["op"] == "upsert":
        store.upsert([(item["id"], floats(item["vector"])) for item in step["items"]])
        return []
    if step["op"] == "delete":
        store.delete(step["ids"])
        return []
    if step["op"] == "search_many":
        batch = islice(cycle(step["queries"]), step["batch_size"])
        return store.search_many([floats(query) for query in batch], step["k"])
    query, k, size = floats(step["query"]), step["k"], step.get("page_size")
    if "allowed" in step:
        options["allowed"] = step["allowed"]
    if size:
        edges = [0, *range(step.get("first_page", size), k, size), k]
        pages = (store.search(query, end - at, offset=at, **options) for at, end in pairwise(edges))
        return [[hit for page in pages for hit in page]]
    return [store.search(query, k, **options)]


def faults(steps, store, case, sign):
    for step in steps:
        if "threshold" in step and "threshold" not in store.offers:
            continue
        try:
            lists = perform(step, store, case["padding"])
        except Exception as error:
            if "refusal" not in step and not case["optional"]:
                yield f"valid input was refused: {error!r}"
            if "refusal" not in step and "k" not in step:
                return
            continue
        if step.get("refusal") == "required":
            yield "bad input was accepted"
        if step.get("finite") and not all(math.isfinite(score) for _, score in lists[0]):
            yield "a score is not finite"
        if len(lists) != step.get("batch_size", len(lists)):
            yield f"{len(lists)} lists came back"
        answers = [step["answer"]] if "answer" in step else step.get("answers", [])
        for hits, answer in zip(lists, cycle(answers)):
            yield fault_in(hits, step["k"], answer, sign)
        yield from faults(step.get("then", []), store, case, sign)


def failures(suite, new_store):
    """The first fault of each check that fails."""
    sign = -1 if suite["metric"] == "l2" else 1
    found = {}
    for check in suite["checks"]:
        for case in check["cases"]:
            store = new_store()
            if check["id"] not in found and store.offers.issuperset(case["needs"]):
                fault = next(filter(None, faults(case["steps"], store, case, sign)), 0)
                if fault:
                    found[check["id"]] = fault
    return found


if __name__ == "__main__":
    source, name = sys.argv[2].rsplit(":", 1)
    search = runpy.run_path(source)[name]
    with open(sys.argv[1], encoding="utf-8") as file:  # noqa: PTH123
        failed = failures(json.load(file), lambda: FunctionStore(search))
    for check_id, message in failed.items():
        print(f"FAIL  {check_id}: {message}")
    sys.exit(bool(failed))
