"""Ready patterns of collaboration, built from ordinary agents and their messages."""

from hubbub.teams.members import Member
from hubbub.teams.patterns import FanOut, Pipeline, Review, Router
from hubbub.teams.payloads import Draft, Gathered, Reviewed, Supervised, Verdict
from hubbub.teams.supervisor import Supervisor
from hubbub.teams.team import Team
from hubbub.teams.workers import Worker

__all__ = [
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
    "Verdict",
    "Worker",
]
