"""The parts of a running service, as the routes are given them."""

from hubbub.runtime.settings import configure
from hubbub.service.config import ServiceConfig
from hubbub.service.database.connection import Database
from hubbub.service.database.jobs import Jobs
from hubbub.service.database.setups import Setups
from hubbub.service.intake import Intake
from hubbub.service.jobs.processes import Processes
from hubbub.service.jobs.scheduler import Scheduler


class Service:
    def __init__(self, config: ServiceConfig, database: Database) -> None:
        self.config, self.database = config, database
        self.jobs, self.setups = Jobs(database, config.max_queued), Setups(database)
        self.processes = Processes(configure(config.options))
        self.intake = Intake(config, self.jobs, self.setups, self.processes)
        self.scheduler = Scheduler(config, self.jobs, self.processes)
