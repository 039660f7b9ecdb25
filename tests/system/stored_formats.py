"""Saves a store of today's format, key by key, with what the service answered: python -m tests.system.stored_formats"""

import base64
import json
import lzma
import tempfile
from pathlib import Path

from tests.inputs.test_genetic_formats import FORMATS
from tests.running import Cluster, wait_for
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.engine.registry import JOBS
from twolocus.workers.store.opening import FORMAT

STORES = Path(__file__).parent / "stores"
READERS = {
    b"string": lambda redis, key: ["SET", key, redis.get(key)],
    b"hash": lambda redis, key: [
        "HSET",
        key,
        *(word for pair in redis.hgetall(key).items() for word in pair),
    ],
    b"set": lambda redis, key: ["SADD", key, *redis.smembers(key)],
    b"list": lambda redis, key: ["RPUSH", key, *redis.lrange(key, 0, -1)],
    b"zset": lambda redis, key: [
        "ZADD",
        key,
        *(
            word
            for member, score in redis.zrange(key, 0, -1, withscores=True)
            for word in (b"%f" % score, member)
        ),
    ],
}


def load(path, redis):
    saved = json.loads(lzma.decompress(path.read_bytes()))
    for command, *words in saved["commands"]:
        redis.execute_command(command, *map(base64.b64decode, words))
    return saved


def save(cluster):
    client = cluster.client
    dataset = client.upload(FORMATS["plink_bed"])
    columns = {
        "a": {"column": "snp1"},
        "b": {"column": "snp2"},
        "trait": {"column": "y", "affected_above": 10},
    }
    on_dataset = {
        "dataset_id": dataset["id"],
        "design": "population",
        "models": ["additive"],
        "replicates": 0,
        "labels": {"study": "1"},
    } | columns
    worker = cluster.start_worker()
    jobs = [client.submit("penetrance-fits", on_dataset, headers={"Idempotency-Key": "kept"})]
    jobs += [client.submit("pair-scans", {"dataset_id": dataset["id"], "trait": columns["trait"]})]
    jobs += [
        client.submit(analysis.route, next(iter(analysis.examples.values())))
        for analysis in JOBS.values()
        if analysis.kind != "pair_scan"
    ]
    paths = [f"/v1/jobs/{client.finish(job)['id']}" for job in jobs]
    unfinished = client.submit(
        "penetrance-fits", LISTERIA | {"models": ["IM(a2c/b2i)"], "replicates": 30_000}
    )
    wait_for(lambda: client.get(f"/v1/jobs/{unfinished['id']}").json()["progress"]["completed"] >= 4)
    worker.kill()
    paths += [f"/v1/datasets/{dataset['id']}", "/v1/datasets", "/v1/jobs?label=study:1"]
    commands = [
        READERS[cluster.store.type(key)](cluster.store, key)
        for key in sorted(cluster.store.keys("twolocus:*"))
    ]
    saved = {
        "commands": [
            [name, *(base64.b64encode(word).decode() for word in words)] for name, *words in commands
        ],
        "replies": {path: client.get(path).json() for path in paths},
        "on_dataset": on_dataset,
        "unfinished": unfinished["id"],
    }
    STORES.mkdir(exist_ok=True)
    with (STORES / f"format-{FORMAT}.json.xz").open("xb") as target:
        target.write(lzma.compress(json.dumps(saved).encode()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Cluster(directory) as running:
        running.start_redis()
        running.start_api()
        save(running)
