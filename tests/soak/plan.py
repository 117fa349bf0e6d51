"""What a seed stands for: a program, and what tickwise does to it and suffers meanwhile."""

import random
from dataclasses import dataclass

SCENES = ["pipe", "socket", "timeouts", "cancel", "signals", "fork", "exec", "limit"]
SOURCES = ["probe", "step"]

OPTIONS = [
    "",
    "--every 40ms",
    "--full",
    "--trigger nap --max-snapshots 1000",
    "--trigger nap --skip 5",
    "--trigger nap --slowest 2",
    "--trigger-entry nap --max-snapshots 1000",
    "--region nap --max-snapshots 1000",
]
SOURCE_OPTIONS = {
    "probe": ["", "", "--timing light", "--buffer 64K", "--only *", "--max-overhead 0.1"],
    "step": ["", "", "", "", "--stepping trap"],
}

# snapshot: SIGUSR2. pause: SIGSTOP, and soon SIGCONT. freeze: SIGSTOP until the program has shown
# that it runs on.
ACTIONS = ["snapshot", "snapshot", "pause", "freeze"]
# The signals that end a session, in order.
ENDINGS = ["INT", "TERM", "KILL", "KILL", "STOP KILL"]


@dataclass
class Session:
    """One life of tickwise. Each delay is in seconds since the step before."""

    verb: str
    options: list
    start_delay: float
    settles: bool  # the delays count from when it records; else they may fall into its start-up
    actions: list  # of (delay, action)
    end_delay: float
    ending: str

    def __str__(self):
        steps = [action for _, action in self.actions] + [self.ending]
        early = "" if self.settles else "at once "
        return f"{self.verb} {' '.join(self.options)}: {early}{', '.join(steps)}"


@dataclass
class Plan:
    seed: int
    scenes: list
    static: bool
    sessions: list

    def __str__(self):
        program = f"{'static' if self.static else 'dynamic'} program: {' '.join(self.scenes)}"
        return "\n".join(f"  {line}" for line in [program, *self.sessions])


def make_session(chance, verb, source):
    options = f"--source {source} {chance.choice(OPTIONS)}"
    options += " " + chance.choice(SOURCE_OPTIONS[source])
    settles = chance.random() < 0.75 or verb == "run"
    longest = 0.2 if settles else 0.04
    actions = [(chance.uniform(0, longest), chance.choice(ACTIONS))
               for _ in range(chance.randrange(3))]
    return Session(verb, options.split(), chance.uniform(0, 0.2), settles, actions,
                   chance.uniform(0, 2 * longest), chance.choice(ENDINGS))


def make_plan(seed, scenes=SCENES, sources=SOURCES):
    chance = random.Random(seed)
    chosen = chance.sample(scenes, min(len(scenes), chance.randint(1, 3)))
    verbs = [chance.choice(["run", "attach"])] + ["attach"] * chance.randint(1, 2)
    sessions = [make_session(chance, verb, chance.choice(sources)) for verb in verbs]
    # Single-stepping through the dynamic loader would take most of the time.
    steps_loader = verbs[0] == "run" and "trap" in sessions[0].options
    # The scene `threads` is always there: its lines show that the program is not frozen.
    return Plan(seed, ["threads", *chosen], chance.random() < 0.3 or steps_loader, sessions)
