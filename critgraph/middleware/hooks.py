"""`CritMiddleware`: its options, its state and its hooks."""

from collections.abc import Awaitable, Callable, Collection
from copy import deepcopy
from dataclasses import replace
from typing import Annotated, Any, NotRequired, Unpack

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr
from langgraph.runtime import Runtime
from langgraph.types import Command
from typing_extensions import TypedDict

from critgraph.bank import CritBank
from critgraph.context import current_scope
from critgraph.errors import InputError
from critgraph.middleware.agent_call import Handler
from critgraph.middleware.coaching import Memory
from critgraph.middleware.model_step import ModelStep
from critgraph.middleware.tool_rules import ToolRules
from critgraph.models.assignment import Models
from critgraph.models.usage import Usage
from critgraph.stages.pipeline import Options, create_pipeline
from critgraph.stages.turn import Outcome, Turn
from critgraph.steps import Step, arun, run
from critgraph.validation import at_least, of_type


class Summary(TypedDict):
    """`result["critgraph"]`: how the latest user turn went. `lessons` are the ids of those in its last prompt."""

    outcome: Outcome
    modes: list[str]
    lessons: list[str]
    warnings: list[str]
    usage: Usage


class CritState(AgentState[Any]):
    critgraph: NotRequired[Annotated[Summary, OmitFromInput]]
    critgraph_memory: NotRequired[Annotated[Memory, PrivateStateAttr]]


class CritMiddleware(AgentMiddleware[CritState, Any]):
    """Shows an agent a bank's rules and the lessons that bear on each step, and can review what it does.

    With a bank alone it makes no model call and leaves streaming as it is. A reviewed answer arrives
    whole. Lessons, drafts and critiques never enter the history, and no stage runs a tool.

    Args:
        bank: Where lessons come from.
        models: The other stages' models. The generator is always the agent's model.
        review_tools: True, or tools' names: the critic reviews those calls before they run.
        max_repeats: The turn ends when one call has failed so many times. `None` never ends it.
        **options: `check`, `task`, `scope` and the rest of `Options`, as for `create_graph`.
    """

    state_schema = CritState

    def __init__(
        self,
        bank: CritBank | None = None,
        *,
        models: Models | None = None,
        review_tools: bool | Collection[str] = False,
        max_repeats: int | None = 3,
        **options: Unpack[Options],
    ) -> None:
        super().__init__()
        of_type(Models | None, "a Models, such as Models(critic=model)", models=models)
        at_least(2, max_repeats=2 if max_repeats is None else max_repeats)
        reviewed = [review_tools] if isinstance(review_tools, str) else review_tools
        names = isinstance(reviewed, Collection) and all(isinstance(name, str) for name in reviewed)
        if not (names or isinstance(reviewed, bool)):
            raise InputError("review_tools must be True, False or the names of tools.")
        if reviewed:  # Tuning measures answers, and must not switch off the critic or the rounds that guard tools.
            options["tuned"] = False
        pipeline = create_pipeline(models, bank, None, **options)
        # An agent's draft comes with no confidence, so that gate would stop its streaming to no purpose.
        self._pipeline = replace(pipeline, given={*pipeline.given, "min_confidence"})
        self._rules = ToolRules(reviewed, max_repeats)

    def before_agent(self, state: CritState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Clear what a checkpointer kept of the last turn, but for what was added to the thread's messages.

        A run that resumes from an interrupt skips this.
        """
        current_scope(self._pipeline.scoped_by)  # Refuses a missing scope before any other hook calls a model.
        caps = self._pipeline.budget.caps()
        summary = Summary(outcome="unverified", modes=[], lessons=[], warnings=[], usage={})
        memory = Memory(question=None, places={}, warned=[], failures={}, models_down=[], budget_left=caps)
        earlier = state.get("critgraph_memory", memory)
        memory["places"], memory["warned"] = earlier.get("places", {}), earlier.get("warned", [])
        return {"critgraph": summary, "critgraph_memory": memory}

    async def abefore_agent(self, state: CritState, runtime: Runtime[Any]) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return run(self._step(request, handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        return await arun(self._step(request, handler))

    def _step(self, request: ModelRequest[Any], handler: Handler) -> Step[ExtendedModelResponse[Any]]:
        state: Any = request.state
        if "places" not in state.get("critgraph_memory", {}):  # The thread was paused before this middleware was added.
            state = self.before_agent(state, request.runtime)
        summary, memory = deepcopy(state["critgraph"]), deepcopy(state["critgraph_memory"])
        messages = [*filter(None, [request.system_message]), *request.messages]
        turn = Turn(
            messages, asked=memory["question"], models_down=memory["models_down"], budget_left=memory["budget_left"]
        )
        turn.places = memory["places"]
        if turn.asked is None:  # Not in before_agent, since other middleware may yet shorten the question.
            turn.conversation.check_size()
        turn.modes, turn.warnings, turn.usage = summary["modes"], summary["warnings"], summary["usage"]
        pipeline = replace(self._pipeline, models=self._pipeline.models.around(request.model)).for_this_call()
        step = ModelStep(pipeline, self._rules, request, handler, turn, memory)
        response, outcome = yield from step.take()
        memory["places"] = turn.present_places()
        summary |= {"outcome": outcome, "modes": turn.modes, "lessons": turn.lesson_ids}
        # Without the jump, an agent that owes a structured response would be asked again.
        update = {"critgraph": summary, "critgraph_memory": memory} | ({"jump_to": "end"} if step.stopped else {})
        return ExtendedModelResponse(response, Command(update=update))
