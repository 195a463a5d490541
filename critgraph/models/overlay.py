"""Run `transformers serve` on SmolLM2 with the templates for tools: `python -m ... MODEL COMMAND...`.

The server has no option for a template, but takes a folder in preference to a repository of the same name. So the
command runs beside such a folder, of links to the model's files and a tokenizer config of its own.
"""

import json
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import snapshot_download

from critgraph.models.smollm2 import CHAT_TEMPLATE, RESPONSE_TEMPLATE

_CONFIG = "tokenizer_config.json"
_LINKED = ["config.json", "generation_config.json", "model.safetensors", "special_tokens_map.json", "tokenizer.json"]


def lay_over(snapshot: Path, folder: Path) -> None:
    """Make `folder` the model in `snapshot` with the templates for tools. The snapshot is only read."""
    folder.mkdir(parents=True)
    for name in _LINKED:
        (folder / name).symlink_to((snapshot / name).resolve())
    templates = {"chat_template": CHAT_TEMPLATE.read_text("utf-8"), "response_template": RESPONSE_TEMPLATE}
    (folder / _CONFIG).write_text(json.dumps(json.loads((snapshot / _CONFIG).read_bytes()) | templates))


def main(model: str, *command: str) -> int:
    snapshot = model if Path(model).is_dir() else snapshot_download(model, allow_patterns=[_CONFIG, *_LINKED])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with TemporaryDirectory(prefix="critgraph-") as root:
        lay_over(Path(snapshot), Path(root, model))
        with subprocess.Popen(command, cwd=root) as server:
            try:
                return server.wait()
            finally:
                server.terminate()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
