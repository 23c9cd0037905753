import json
from dataclasses import replace

import pytest

from fusenode import InputError
from fusenode.runtime.offline.job import Job, Settings


def test_finished_results_stay_valid_after_an_upgrade_that_adds_options(tmp_path):
    (tmp_path / "a.mcap").touch()
    settings = Settings(None, {"fusion": {"method": "ml"}}, {}, 0, None, False, False)
    job = Job(tmp_path / "a.mcap", tmp_path / "out", settings)
    job.write_receipt(job.receipt([]) | {"fusenode": "0.0.1"}, done=True)
    (job.folder / "outputs.mcap").touch()

    def asking(**fusion):
        return replace(job, settings=replace(settings, options={"fusion": fusion}))

    assert asking(method="ml", added_later=None).is_done()
    with pytest.raises(InputError, match="from other settings"):
        asking(method="ml", align=False).is_done()
    (job.folder / "job.json").write_text(json.dumps([]))
    with pytest.raises(InputError, match="from other settings"):
        job.is_done()
