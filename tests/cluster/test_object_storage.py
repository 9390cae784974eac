import threading

import pytest

import distfair
from distfair.runs import lock
from tests.support.project import assert_same_results


def test_data_model_and_run_folder_can_all_be_in_a_bucket(bucket, project, finished):
    for path in [*project.folder.glob("*.csv"), *project.folder.glob("model/*")]:
        bucket.write(f"in/{path.relative_to(project.folder)}", path.read_bytes())
    data = {
        "interactions": "s3://bucket/in/inter*.csv",
        "providers": "s3://bucket/in",
        "users": "s3://bucket/in/users.csv",
    }
    job = project.job(
        data=data, model={"path": "s3://bucket/in/model"}, evaluate={"optimum_users": 8}, runs="s3://bucket/runs"
    )
    result = distfair.run(job | {"gate": {"rules": [{"metric": "ndcg", "worse_by": 0.02}]}})
    assert result.folder.location.startswith("s3://bucket/runs/small-")
    assert_same_results(result.folder.location, finished.folder.location)
    assert distfair.open_run(result.folder.location).users.equals(finished.users)
    assert len(distfair.compare(finished, result).providers) == finished.record.data.providers
    assert b"hush-hush" not in result.folder.read("run.json")


def test_a_live_lease_keeps_others_out_and_a_dead_one_does_not(bucket):
    folder = bucket / "run"
    folder.write(lock.LOCK_FILE, b"left by a run that was killed")
    with lock.locked(folder) as check:
        with pytest.raises(distfair.InputError, match="another run is writing"), lock.locked(folder):
            pass
        check()
        for _ in range(20):
            folder.write(lock.LOCK_FILE, b"taken over")
            threading.Event().wait(0.05)
        with pytest.raises(distfair.RunError, match="taken this folder over"):
            check()
