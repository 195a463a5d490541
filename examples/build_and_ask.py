"""Build a bank from a labelled file, then answer a question by each method.

critgraph serve --config graphs/smollm2-laptop.toml
python examples/build_and_ask.py graphs/smollm2-laptop.toml examples/questions.csv banks/example
"""

import sys

from critgraph import CritBank, build_bank, create_graph, load_config

config_file, questions, folder = sys.argv[1:]
config = load_config(config_file)
models, task, bank = config.create_models(), config.create_task(), CritBank(folder)

report = build_bank(bank, questions, models=models, task=task, samples=1, concurrency=1)
print(f"{report.lessons} lessons from {report.answers} answers")

question = "A bike costs $240 after a 20% discount. What did it cost before?"
for method in ("static", "dynamic", "ctrl", "auto"):
    out = create_graph(models, bank=bank, task=task, method=method, rounds=1).invoke({"question": question})
    calls = sum(used["calls"] for used in out["usage"].values())
    print(f"{method}: {out['value']} ({out['outcome']}; lessons: {len(out['lessons'])}, calls: {calls})")
