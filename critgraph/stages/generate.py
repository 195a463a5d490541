"""The draft."""

from langchain_core.messages import BaseMessage

from critgraph.bank import Lesson
from critgraph.errors import PromptTooLongError
from critgraph.models.calls import Call, ask
from critgraph.stages.answering import GENERATOR, answer_prompt
from critgraph.stages.evidence import add_attempt
from critgraph.stages.turn import Pipeline, Turn
from critgraph.steps import Step


def draft_prompt(pipeline: Pipeline, turn: Turn) -> list[BaseMessage]:
    """The question with its lessons. The trial's answer is left out, so that it can serve as a witness."""
    lessons = [Lesson.model_validate(lesson) for lesson in turn.lessons]
    return answer_prompt(
        GENERATOR,
        pipeline.prompts,
        pipeline.task,
        pipeline.system_prompt,
        turn.messages,
        lessons,
        pipeline.layout,
    )


def generate(pipeline: Pipeline, turn: Turn) -> Step[None]:
    while True:
        prompt = draft_prompt(pipeline, turn)
        call = Call("generator", pipeline.models.generator, prompt, visible=not pipeline.may_revise)
        try:
            reply = yield from ask(call, turn.usage, shorten=not turn.lessons)
            break
        except PromptTooLongError:
            if not turn.lessons:
                raise
            turn.lessons = turn.lessons[:-1]
            turn.warn("Lessons were dropped to fit the generator's context. Lower lesson_tokens or max_tokens.")
    turn.streamed_id = reply.message_id if call.visible else None
    yield from add_attempt(pipeline, turn, "generator", reply)
