"""its_hub's self-consistency, whole and with its two ways to stop early."""

import asyncio
from collections import Counter
from functools import cache
from zlib import crc32

import aiohttp
import its_hub
from its_hub.api import ChatMessage
from job import call, finish, job, method


class OneAtATime(its_hub.LMOrchestrator):
    """The Beta rule sends all its requests at once, and cancels the rest. In turn, it pays only for those it reads."""

    def __init__(self):
        super().__init__()
        self.turn = asyncio.Lock()

    async def agenerate(self, *args, **options):
        async with self.turn:
            await asyncio.sleep(1)
            return await super().agenerate(*args, **options)


@cache
def value(text):
    """Answers that cannot be read do not vote together."""
    return call("extract", text) or text


def algorithm():
    if method == "beta":
        return its_hub.BetaSelfConsistency(job["threshold"], value, orchestrator=OneAtATime())
    if method == "adaptive":
        return its_hub.AdaptiveSelfConsistency(job["threshold"], value)
    return its_hub.SelfConsistency(value)


async def main():
    settings = {"temperature": 0.7, "max_completion_tokens": job["max_tokens"]}
    model = its_hub.OpenAICompatibleLanguageModel(job["url"], "none", job["model"], **settings)
    slots = asyncio.Semaphore(max(1, job["at_once"] // 3))

    async def answer(question):
        turns = [
            turn for pair in [*job["examples"], [question]] for turn in zip(("user", "assistant"), pair, strict=False)
        ]
        asked = [
            ChatMessage(role, f"{job['instructions']}\n\n{text}" if role == "user" else text) for role, text in turns
        ]
        async with slots:
            vote = await algorithm().ainfer(model, asked, budget=5, return_response_only=False)
        texts = [response["content"] for response in vote.responses]
        counts = Counter(map(value, texts))
        # its_hub breaks ties at random. Here the same samples give the same answer, and a readable one wins a tie.
        return max(texts, key=lambda text: (counts[value(text)], value(text) != text, crc32(text.encode())))

    finish(await asyncio.gather(*map(answer, job["questions"])))
    await model.close()


aiohttp.client.DEFAULT_TIMEOUT = aiohttp.ClientTimeout()  # Its five minutes are too few for a busy CPU server.
asyncio.run(main())
