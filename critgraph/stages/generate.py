"""The draft."""

from langchain_core.messages import BaseMessage

from critgraph.errors import PromptTooLongError
from critgraph.models.agents import AgentModel
from critgraph.models.calls import Call, ask
from critgraph.stages.answering import GENERATOR, answer_prompt, for_an_agent
from critgraph.stages.evidence import add_attempt
from critgraph.stages.in_view import placed
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import Turn
from critgraph.steps import Step


def draft_prompt(pipeline: Pipeline, turn: Turn, *, agent: bool = False) -> list[BaseMessage]:
    """The question with its lessons. The trial's answer is left out, so that it can serve as a witness."""
    has_system = pipeline.system_prompt is None and any(message.type == "system" for message in turn.messages[:1])
    return answer_prompt(
        for_an_agent(GENERATOR) if agent else GENERATOR,
        pipeline.prompts,
        pipeline.task,
        pipeline.system_prompt,
        turn.conversation.messages,
        placed(pipeline, turn, in_system=has_system or not agent),
        pipeline.layout,
    )


def generate(pipeline: Pipeline, turn: Turn, sample: int = 0) -> Step[None]:
    model = pipeline.models["generator"]
    agent = isinstance(model, AgentModel)
    visible = not (pipeline.may_revise or agent)
    turn.places = {turn.question_place: [], **turn.present_places()}
    while True:
        prompt = draft_prompt(pipeline, turn, agent=agent)
        call = Call("generator", model, prompt, sample, visible=visible, scored=pipeline.scores)
        try:
            reply = yield from ask(call, turn.usage, shorten=not turn.lessons)
            break
        except PromptTooLongError:
            # An agent is never run twice: it may have used its tools before it overflowed.
            if agent or not turn.drop_lessons():
                raise
    turn.streamed_id = reply.message_id if visible else None
    turn.agent_steps = [list(step) for step in reply.steps]
    yield from add_attempt(pipeline, turn, "generator", reply)
