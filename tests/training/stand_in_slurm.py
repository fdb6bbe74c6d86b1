"""Stand-ins for Slurm's programs. They keep a queue in a folder, and a test decides when each job runs."""

import os
import re
import shlex
import signal
import sys

from submitit.core.submission import submitit_main

from tests.reliability.harness import run

_PROGRAMS = {
    "sbatch": """
        grep -q -e --partition=absent "$1" && { echo 'sbatch: error: invalid partition specified' >&2; exit 1; }
        id=1; until mkdir "$QUEUE/$id" 2>/dev/null; do id=$((id + 1)); done
        cp "$1" "$QUEUE/$id/script"; echo PENDING > "$QUEUE/$id/state"; echo "Submitted batch job $id"
    """,
    "squeue": """
        for job in $(ls "$QUEUE"); do
            echo "$job|$(cat "$QUEUE/$job/state")|None|$(sed -n 's/^#SBATCH --job-name=//p' "$QUEUE/$job/script")"
        done
    """,
    "scancel": 'echo CANCELLED > "$QUEUE/$2/state"',
    "scontrol": 'echo PENDING > "$QUEUE/$2/state"',  # requeue
    "srun": "exit 1",
}


class StandInSlurm:
    def __init__(self, folder, monkeypatch):
        self.queue, self.programs = folder / "queue", folder / "bin"
        self.queue.mkdir(parents=True)
        self.programs.mkdir()
        for name, text in _PROGRAMS.items():
            self.replace(name, text)
        monkeypatch.setenv("PATH", f"{self.programs}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setattr("submitit.core.core.PicklingExecutor._throttle", lambda _: None)
        monkeypatch.setattr("malaria_bench.training.studies.slurm.watching.sleep", lambda _: self.run_all())

    def replace(self, program, text):
        (self.programs / program).write_text(f"#!/bin/sh\nQUEUE={shlex.quote(str(self.queue))}\n{text}\n")
        (self.programs / program).chmod(0o755)

    @property
    def states(self):
        ids = sorted(int(path.name) for path in self.queue.iterdir())
        return {job: (self.queue / f"{job}/state").read_text().strip() for job in ids}

    def set_state(self, job, state):
        (self.queue / f"{job}/state").write_text(state)

    def script(self, job):
        return (self.queue / f"{job}/script").read_text()

    def options(self, job):
        words = shlex.split(" ".join(re.findall("^#SBATCH (.*)", self.script(job), re.MULTILINE)))
        return dict(word.removeprefix("--").partition("=")[::2] for word in words)

    def needs(self, job):
        return [int(each) for each in re.findall(r"afterok:(\d+)", self.options(job)["dependency"])]

    def run_all(self):
        for job in self.states:
            if self.states[job] == "PENDING":
                needed = {self.states[each] for each in self.needs(job)}
                if needed <= {"COMPLETED"}:
                    self.run(job)
                elif needed - {"COMPLETED", "PENDING"} and self.options(job).get("kill-on-invalid-dep") == "yes":
                    self.set_state(job, "CANCELLED")

    def run(self, job):
        """Submitit's own entry point, in a fork: a new interpreter would spend seconds on importing torch."""

        def on_the_node():
            os.environ.update(SUBMITIT_EXECUTOR="slurm", SLURM_JOB_ID=str(job))
            sys.argv = ["submitit", shlex.split(self.script(job))[-1]]
            submitit_main()

        self.set_state(job, "RUNNING")
        outcome = run(on_the_node)
        if self.states[job] == "RUNNING":
            self.set_state(job, {0: "COMPLETED", -signal.SIGKILL: "OUT_OF_MEMORY"}.get(outcome.code, "FAILED"))
        return outcome
