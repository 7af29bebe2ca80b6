"""A further format of log, with a JSON object a line: all that it takes, in one file."""

import json

import numpy as np

from bandit_sweep.core.settings import FilePath, settings
from bandit_sweep.data.user_tables.file_settings import users_file
from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.kind import Coding, Column
from bandit_sweep.features.schema import Schema
from bandit_sweep.logs.log import Log, Source


@settings
class JsonLines(LogEnvironment):
    path: FilePath

    def read(self):
        file = users_file("env.path", self.path)
        events = [json.loads(line) for line in file.path.read_text().splitlines()]
        columns = [Column(name, np.array([e["seen"][name] for e in events])) for name in events[0]["seen"]]
        encoding = Encoding.fit(columns, Coding(coding="one_hot", scaling="standard", intercept=True))
        arms, shown = np.unique([event["did"] for event in events], return_inverse=True)
        rewards, propensities = np.array([[event["got"], event["p"]] for event in events]).T
        source, schema = Source([file], "numbers standardised"), Schema(arms.tolist(), encoding)
        return Log(source, schema, encoding.transform(columns), shown, rewards, propensities)
