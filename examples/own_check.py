"""Let your own check drive revision, and test that wiring with a scripted model and no server."""

import json

from critgraph import create_graph
from critgraph.testing import ScriptedModel


def has_a_city(question, answer):
    try:
        return "city" in json.loads(answer) or 'The object needs the key "city".'
    except ValueError as error:
        return f"That is not JSON: {error}"


model = ScriptedModel(['{"town": "Oslo"}', '{"city": "Oslo"}'])
out = create_graph(model, check=has_a_city).invoke({"question": "Give Norway's capital as JSON."})

for attempt in out["attempts"]:
    print(attempt["stage"], attempt["answer"], attempt["failure"] or "passed")
print(out["outcome"])
