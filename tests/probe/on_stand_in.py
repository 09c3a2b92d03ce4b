"""Run the doctor's jobs on the stand-in device, as they are and with planted faults.

`test_doctor` starts this in a process of its own, and reads the JSON that it prints.
"""

import json
from unittest.mock import patch

import torch

from tests import stand_in


def main():
    stand_in.install()
    from activations.network import pooling
    from probe.workflows.doctor.examination import Examination

    def examine(examination, *names):
        jobs = [job for job in examination.jobs if not names or job.name in names]
        findings = map(examination.examine, jobs)
        return {own.job.name: [own.status, own.cause + own.traceback] for own in findings}

    one = Examination("standin", "small")
    found = {"sound": examine(one)}
    two = Examination("standin:0,standin:1", "small")
    two.bench = one.bench
    names = "caching", "patching, attribution", "erasure, one layer", "a large model's twin"
    found["spread"] = examine(two, *names, "lens", "attention", "knock-outs", "circuit")
    with patch.object(pooling, "send", lambda tensor, _: tensor):
        found["left on the CPU"] = examine(one, "caching")
    with patch.object(torch.Tensor, "cpu", lambda tensor: tensor):
        found["not brought back"] = examine(one, "probing")
    print(json.dumps(found))


if __name__ == "__main__":
    main()
