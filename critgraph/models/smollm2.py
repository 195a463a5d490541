"""How SmolLM2 is shown tools, and how its calls are read. Its own chat template ignores them."""

import re
from pathlib import Path

CHAT_TEMPLATE = Path(__file__).with_name("smollm2.jinja")

# The patterns are in the dialect of the `regex` package, in which transformers compiles them.
_JSON = r"""(?(DEFINE)
    (?P<gap> [ \t\r\n]* )
    (?P<string> " (?: [^"\\\x00-\x1f] | \\["\\/bfnrt] | \\u[0-9a-fA-F]{4} )* " )
    (?P<number> -? (?: 0 | [1-9][0-9]* ) (?: \.[0-9]+ )? (?: [eE][+-]?[0-9]+ )? )
    (?P<value> (?&gap) (?: (?&string) | (?&number) | (?&object) | (?&array) | true | false | null ) (?&gap) )
    (?P<pair> (?&gap) (?&string) (?&gap) : (?&value) )
    (?P<object> \{ (?: (?&pair) (?: , (?&pair) )* | (?&gap) ) \} )
    (?P<array> \[ (?: (?&value) (?: , (?&value) )* | (?&gap) ) \] )
)"""
_CALL = r"""
    (?: <tool_call> \s* \[? | , (?<= <tool_call> .* \} \s* , ) ) \s*
    \{ \s* "name" \s* : \s* "(?P<name> [^"\\]+ )" \s* , \s* "arguments" \s* : \s* (?P<arguments> (?&object) ) \s* \}
"""

# A reply is `<tool_call>[{"name": ..., "arguments": {...}}, ...]</tool_call>`. transformers streams one call for each
# region, and fails the request on a region that it cannot parse. So each item of the list is a region, which opens
# only once the whole item has proved to be JSON. Anything else stays text.
RESPONSE_TEMPLATE = {
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {
        "tool_calls": {
            "open_pattern": f"(?x){_CALL}{_JSON}",
            "close_pattern": r"(?=,)|\]?\s*</tool_call>|<\|im_end\|>",
            "repeats": True,
            "transform": {"type": "function", "function": {"name": "{name}", "arguments": "{arguments}"}},
        },
        "content": {
            "close": ["<|im_end|>", "<|im_start|>", "<|endoftext|>"],
            "content_args": {"strip": False},
            "repeats": True,
            "join": "",
        },
    },
}


def is_smollm2(model: str) -> bool:
    return bool(re.fullmatch(r"(?i)HuggingFaceTB/SmolLM2-[\d.]+[MB]-Instruct", model))
