import gzip
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import jsonschema
import kubernetes_validate
import polars as pl
import pytest
import typer
import yaml

import distfair
from distfair.cli import app
from distfair.cli.jobs import job_from
from distfair.job.load import load_job
from tests.support.processes import BIN, need
from tests.support.project import REPOSITORY

INFRA = REPOSITORY / "infra"
OBJECTS = [each for path in sorted(INFRA.glob("kubernetes/*.yaml")) for each in yaml.safe_load_all(path.read_text())]
[RAYJOB] = [each for each in OBJECTS if each["kind"] == "RayJob"]
PAPERS_JOBS = sorted([*REPOSITORY.glob("jobs/borges-*.yaml"), *REPOSITORY.glob("jobs/liu-*.yaml")])


def within(node):
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else []:
        yield from within(child)


@pytest.mark.parametrize("manifest", [each for each in OBJECTS if each is not RAYJOB], ids=lambda each: each["kind"])
def test_built_in_kinds_validate_strictly(manifest):
    kubernetes_validate.validate(manifest, "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest | {"spec": manifest["spec"] | {"misspelt": 1}}, "1.34", strict=True)


def test_the_rayjob_validates_strictly(shared):
    schema = json.loads(gzip.decompress((shared / "kuberay/rayjob.schema.json.gz").read_bytes()))
    for node in list(within(schema)):
        if "properties" in node and "type" in node:
            node.setdefault("additionalProperties", False)
    jsonschema.validate(RAYJOB, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(RAYJOB | {"spec": RAYJOB["spec"] | {"backofLimit": 1}}, schema)


def test_nothing_is_root_public_or_given_a_password():
    nodes = list(within(OBJECTS))
    pods = [node for node in nodes if "containers" in node]
    assert len(pods) == 5 and all(pod["securityContext"]["runAsNonRoot"] for pod in pods)
    assert not [node for node in nodes if "value" in node and re.search("PASS|SECRET|TOKEN", node.get("name", ""))]
    assert not re.search("LoadBalancer|NodePort|Ingress|hostNetwork", json.dumps(OBJECTS))
    stages = re.split("^FROM ", (INFRA / "Dockerfile").read_text(), flags=re.M)[2:]
    assert len(stages) == 3 and all("USER 10001" in stage for stage in stages)


def test_the_images_hold_what_the_manifests_use():
    import importlib.metadata

    dockerfile, version = (INFRA / "Dockerfile").read_text(), distfair.__version__
    for source in (path for line in re.findall("^COPY (.*)", dockerfile, re.M) for path in line.split()[:-1]):
        assert (REPOSITORY / source).exists()
    extras = {extra for group in re.findall(r"/src\[(.*?)]", dockerfile) for extra in group.split(",")}
    assert extras <= set(importlib.metadata.metadata("distfair").get_all("Provides-Extra"))
    images = {node["image"] for node in within(OBJECTS) if node.get("image", "").startswith("distfair")}
    assert images == {f"distfair:{version}-{target}" for target in re.findall("FROM base AS (.*)", dockerfile)}
    assert f"ray=={RAYJOB['spec']['rayClusterSpec']['rayVersion']}" in (REPOSITORY / "constraints.txt").read_text()


def test_the_sweeps_workers_share_its_storage_and_the_nightly_job_does_not():
    def claims(node):
        return {each["claimName"] for each in within(node) if "claimName" in each}

    modes = {each["metadata"]["name"]: each["spec"].get("accessModes") for each in OBJECTS if "Claim" in each["kind"]}
    [nightly] = [each for each in OBJECTS if each["kind"] == "CronJob"]
    head, worker = (node for node in within(RAYJOB) if "containers" in node)
    assert claims(head) == claims(worker) and not claims(head) & claims(nightly) and claims(nightly) <= set(modes)
    assert [modes[name] for name in claims(worker)] == [["ReadWriteMany"]]
    [driver], [actor] = head["containers"], worker["containers"]
    assert driver["volumeMounts"] == actor["volumeMounts"]
    assert [source["secretRef"]["name"] for source in actor["envFrom"]] == ["object-storage"]
    assert actor["envFrom"][0] in driver["envFrom"]


def test_bad_input_is_not_tried_again_and_the_gpu_image_finds_a_mounted_driver():
    assert RAYJOB["spec"]["backoffLimit"] == 0
    [rule] = [node for node in within(OBJECTS) if node.get("action") == "FailJob"]
    assert rule["onExitCodes"]["values"] == [1, 2]
    stage = (INFRA / "Dockerfile").read_text().split("AS cuda")[1].split("FROM ")[0]
    assert "/usr/local/nvidia/lib64" in re.search(r"LD_LIBRARY_PATH=(\S+)", stage)[1].split(":")


def test_every_command_parses_and_makes_a_valid_job():
    service = (INFRA / "systemd/distfair-nightly.service").read_text()
    commands = [shlex.split(RAYJOB["spec"]["entrypoint"]), shlex.split(re.search("ExecStart=(.*)", service)[1])]
    commands += [node["command"] for node in within(OBJECTS) if node.get("command", [""])[0] == "distfair"]
    assert len(commands) == 3
    for _, name, *arguments in commands:
        options = typer.main.get_command(app).commands[name].make_context(name, arguments).params
        assert job_from(str(REPOSITORY / "jobs/nightly.yaml"), None, options["assignments"], options["workers"]).gate


def test_systemd_accepts_the_units():
    need("systemd-analyze")
    for path in INFRA.glob("systemd/*"):
        Path(path.name).write_text(path.read_text().replace("/opt/distfair/bin", str(BIN)))
    result = subprocess.run(
        ["systemd-analyze", "verify", *map(str, Path.cwd().iterdir())], capture_output=True, text=True
    )
    assert (result.returncode, "distfair-nightly" in result.stderr) == (0, False), result.stderr


@pytest.mark.parametrize("path", PAPERS_JOBS, ids=lambda path: path.stem)
def test_the_papers_jobs_run_on_stand_in_data(project, cli, path):
    assert load_job(path).data.interactions
    project.frames["interactions"].with_columns(rating=5).write_csv("rows.csv")
    project.frames["providers"].rename({"provider": "COUNTRY_NAME"}).write_csv("loans.csv")
    changes = [
        f"data.interactions={Path.cwd()}/rows.csv",
        "data.heldout_users=60",
        "data.min_item_users=0",
        "data.min_user_items=5",
    ]
    changes += ["model.epochs=1", "model.hidden=16"] if "borges" in path.stem else ["evaluate.optimum_users=0"]
    changes += [f"data.providers.path={Path.cwd()}/loans.csv"] if "kiva" in path.stem else []
    result = cli("run", path, "--workers", 0, "--no-track", "--out", "run", *(f"--set={change}" for change in changes))
    assert result.returncode == 0, result.stderr
    papers = cli("report", "run", "--table", "papers")
    assert ("Table 5" if "borges" in path.stem else "APCR@NDCG5%") in papers.stdout


def test_the_nightly_job_over_three_nights(project, cli, monkeypatch):
    shutil.copy(REPOSITORY / "jobs/nightly.yaml", ".")
    scores, results = distfair.recommend(project.job(evaluate={"k": 40, "rounds": 1}), "none"), []
    for day, factor in [("2027-01-01", 1), ("2027-01-02", 1.01), ("2027-01-03", -1)]:
        Path(f"data/{day}").mkdir(parents=True)
        shutil.copy(project.data["providers"], "data/brands.csv")
        for name, frame in {
            "history": project.history,
            "truth": project.truth,
            "scores": scores.with_columns(pl.col("score") * factor),
        }.items():
            frame.write_parquet(f"data/{day}/{name}.parquet")
        monkeypatch.setenv("DISTFAIR_DATE", day)
        results.append(cli("run", "nightly.yaml", "--workers", 0, "--no-track"))
    assert [result.returncode for result in results] == [0, 0, 1]
    assert "first night" in results[0].stdout and "FAILED" in results[2].stdout
    nights = json.loads(cli("trend", "--format", "json").stdout)["trend"]
    assert [night["gate"] for night in nights] == ["passed", "passed", "failed"]
    assert "●" in cli("trend").stdout
    assert cli("accept", nights[2]["folder"]).returncode == cli("run", "nightly.yaml", "--no-track").returncode == 0
