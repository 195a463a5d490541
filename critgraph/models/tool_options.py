"""The options with which vLLM lets a model call tools."""

import re

from critgraph.models.config import Serving
from critgraph.models.smollm2 import CHAT_TEMPLATE, is_smollm2

# Narrow on purpose: Qwen's Coder, Qwen3.5, Llama 3.0 and Mistral before v0.3 write calls in other ways, or not at all.
_FAMILIES = {
    "hermes": r"Qwen(2\.5|3|3-Next)-\d",
    "llama3_json": r"(Meta-)?Llama-3\.[123]-.*Instruct",
    "mistral": r"Mistral-7B-Instruct-v0\.3|(Mistral-(Nemo|Small|Large)|Ministral)-.*Instruct",
}


def tool_options(model: str, serve: Serving) -> list[str]:
    """What tools need, less any option that `vllm_args` has already set."""
    given = {arg.partition("=")[0].replace("_", "-") for arg in serve.vllm_args}
    parser = _known_parser(model) if serve.tool_parser is None else serve.tool_parser
    if not (parser or "--tool-call-parser" in given) or "--no-enable-auto-tool-choice" in given:
        return []
    options = [["--enable-auto-tool-choice"], ["--tool-call-parser", parser]]
    if is_smollm2(model):
        options.append(["--chat-template", str(CHAT_TEMPLATE)])
    return [arg for option in options if option[0] not in given for arg in option]


def _known_parser(model: str) -> str:
    if is_smollm2(model):
        return "xlam"
    name = model.rstrip("/").rpartition("/")[2]
    return next((parser for parser, family in _FAMILIES.items() if re.match(family, name, re.IGNORECASE)), "")
