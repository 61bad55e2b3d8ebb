"""`interview`: a conversation with one agent, as it was at a past moment."""

import copy
from collections.abc import AsyncIterator
from typing import Unpack

from hubbub.actors.asking.context import ContextEntry
from hubbub.errors import BadInput, ModelError, Pause
from hubbub.journal.reader import RunFolder
from hubbub.journal.reports.tables import keys_of
from hubbub.models.protocol import Entry
from hubbub.runtime.loading.scenarios import ScenarioLike
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import PathName
from hubbub.settings.options import Options
from hubbub.studies.asking import Question
from hubbub.studies.inquiry import AskGroup, Inquiry, Studied, digest_of, place_of, sources_of
from hubbub.studies.surveys import RECALL, SurveyPlan, moments_of


class Interview:
    """The agent remembers what is said in it, and the run never does.

    It is recorded as a survey is, so the same questions in the same order cost nothing again.
    """

    def __init__(
        self,
        folder: Studied,
        agent: str,
        *,
        at: int | None = None,
        episode: str | None = None,
        context: str | None = None,
        out: PathName | None = None,
        scenario: ScenarioLike | None = None,
        **options: Unpack[Options],
    ) -> None:
        folder, episode = place_of(folder, episode)
        self.agent, self._folder, self._out, self._options = agent, folder, out, options
        with RunFolder(folder) as parent:
            [self._source] = sources_of(parent, parent.episode(episode).id, [])
            self.at: int = (moments_of(at) or [self._source.ticks])[-1]
            plan = SurveyPlan(self._inquiry(parent), {}, [agent], context, RECALL, scenario)
            plan.check([self._source], [self.at], [])
            found = complete(plan.respondents(self._source, [self.at]))[self.at]
            self.path = plan.inquiry.path
        if agent not in found:
            message = f"{agent} is not in the world after {self.at:,} ticks."
            raise BadInput(message, "Choose another moment with --at.", "unknown_agent")
        self._respondent = found[agent]

    def ask(self, question: str) -> str:
        """Raises `ModelError` for a question that gets no answer, and `Pause` at the cap."""
        respondent = copy.copy(self._respondent)
        respondent.questions = {"answer": Question(question)}
        with RunFolder(self._folder) as parent:
            inquiry, source = self._inquiry(parent), self._source
            plan = SurveyPlan(inquiry, respondent.questions, [self.agent], None, RECALL, None)
            keys = keys_of(parent, [source])[0] | {"at": self.at}

            async def only() -> AsyncIterator[AskGroup]:
                yield plan.group(source, keys, {self.agent: respondent})

            [group], ending = complete(inquiry.run(only()))
        if (answered := group.answers(self.agent, "answer")) is None:
            assert ending.error is not None
            fix = "Begin the interview again once that is mended. Its answers so far are on record."
            raise Pause(ending.error["message"], fix, ending.error["code"])
        if answered["error"] is not None:
            raise ModelError(answered["error"])
        said = Entry("user", question), Entry("assistant", answered["answer"])
        self._respondent.entries = [*self._respondent.entries, ContextEntry.of(*said)]
        return str(answered["answer"])

    def _inquiry(self, parent: RunFolder) -> Inquiry:
        name = f"interview-{digest_of(self.agent)[:8]}"
        return Inquiry(parent, "survey", name, self._out, self._options, None)
