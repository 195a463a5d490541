"""DSPy's KNNFewShot, GEPA, BestOfN and Refine."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

from job import call, finish, job, method

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
import dspy

settings = {"temperature": 0, "max_tokens": job["max_tokens"], "cache": False, "timeout": 3600}
model = dspy.LM(f"openai/{job['model']}", "chat", api_base=job["url"], api_key="none", **settings)
dspy.configure(lm=model)
signature = dspy.Signature(job["signature"], job.get("learnt") or job["instructions"])
(OUTPUT,) = signature.output_fields
program = dspy.Predict(signature)
examples = [
    dspy.Example(question=question, **{OUTPUT: answer}).with_inputs("question")
    for question, answer in job.get("examples", [])
]


def text(prediction):
    return str(prediction[OUTPUT])


def passes_the_visible_test(inputs, prediction):
    return float(call("check", inputs["question"], text(prediction)) is None)


def graded(example, prediction, trace=None, pred_name=None, pred_trace=None):
    right = bool(call("grade", text(prediction), example[OUTPUT]))
    return dspy.Prediction(score=float(right), feedback="Right." if right else f"Wrong. Expected: {example[OUTPUT]}")


def learn():
    shuffled = Random(0).sample(examples, len(examples))
    reflection = model.copy(temperature=1.0, max_tokens=512)
    tuner = dspy.GEPA(
        graded, max_metric_calls=job["calls"], reflection_lm=reflection, reflection_minibatch_size=16, num_threads=32
    )
    return tuner.compile(program, trainset=shuffled[32:], valset=shuffled[:32]).signature.instructions


def answer(question):
    asking = program
    if method in {"BestOfN", "Refine"}:  # Each has an allowance of errors, which a new one starts afresh.
        asking = getattr(dspy, method)(program, N=job["tries"], reward_fn=passes_the_visible_test, threshold=1.0)
    with suppress(dspy.utils.exceptions.AdapterParseError):
        if (prediction := asking(question=question)) is not None:
            return text(prediction)
    return ""


if method == "KNNFewShot":
    embedder = dspy.Embedder(lambda texts: call("embed", [text.removeprefix("question: ") for text in texts]))
    # The examples have gold answers. Bootstrapping them anew would cost k more calls for each question.
    program = dspy.KNNFewShot(job["k"], examples, embedder, max_bootstrapped_demos=0).compile(program)
with ThreadPoolExecutor(job["at_once"]) as pool:
    finish(learn() if method == "GEPA" else list(pool.map(answer, job["questions"])))
