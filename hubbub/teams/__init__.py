"""Ready patterns of collaboration, built from ordinary agents and their messages."""

from hubbub.teams.batch import TeamBatch
from hubbub.teams.members import Member
from hubbub.teams.patterns import FanOut, Pipeline, Review, Router
from hubbub.teams.payloads import Draft, Gathered, Reviewed, Supervised, Verdict
from hubbub.teams.running import Client
from hubbub.teams.supervisor import Supervisor
from hubbub.teams.team import Team
from hubbub.teams.workers import Worker

__all__ = [
    "Client",
    "Draft",
    "FanOut",
    "Gathered",
    "Member",
    "Pipeline",
    "Review",
    "Reviewed",
    "Router",
    "Supervised",
    "Supervisor",
    "Team",
    "TeamBatch",
    "Verdict",
    "Worker",
]
