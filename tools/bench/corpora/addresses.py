#!/usr/bin/env python3
"""Checks s3:// and signed addresses against MinIO, which verifies signatures, and times `feed` from it beside the same
files on disk and beside boto3's download of them. It needs boto3, and MinIO's server, which it starts on 127.0.0.1."""

import argparse
import contextlib
import os
import random
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

PROGRAM = Path(__file__).resolve().parents[3] / "build/bin/flowtrain"
KEY_ID, SECRET, REGION = "bench-key", "bench/secret+1", "eu-north-1"
ODD_NAMES = ["a b", "a+b", "a%20b", "a&b=c", "a#b", "é松", "a~(b)!", "a'b,c;d", "a@b$c:d", "a[1]"]


@contextlib.contextmanager
def minio(program: str, folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"ROOT_USER": KEY_ID, "ROOT_PASSWORD": SECRET, "REGION": REGION, "BROWSER": "off", "UPDATE": "off"}
    server = subprocess.Popen(
        [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", folder],
        env={**os.environ, **{f"MINIO_{name}": value for name, value in settings.items()}},
    )
    try:
        while server.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def write_corpus(folder: Path, mebibytes: int) -> None:
    dice = random.Random(1)
    words = ["".join(dice.choices("abcdefghijklmnop", k=dice.randint(2, 9))) for _ in range(5000)]
    block = "".join(" ".join(dice.choices(words, k=20)) + "\n" for _ in range(8000))
    files = {f"odd/{name}/{name}": f"{name}\n" for name in ODD_NAMES}
    files |= {f"many/part {number}": f"{number}\n{block[: block.index(chr(10), 20000) + 1]}" for number in range(2100)}
    files |= {"odd/empty": "", "large.txt": block * ((mebibytes << 20) // len(block))}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with zipfile.ZipFile(folder / "pair.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ["b.en", "a.de", "a.en"]:
            archive.writestr(name, f"{name}\n{block * 3}")


def feed(files: str, variables: dict[str, str], output: int = subprocess.PIPE) -> subprocess.CompletedProcess[bytes]:
    command = [str(PROGRAM), "feed", "--set", f"data.a.files='''{files}'''"]
    return subprocess.run(command, env={**os.environ, **variables}, stdout=output, stderr=subprocess.PIPE, check=False)


def check(s3: Any, sts: Any) -> bool:
    session = sts.assume_role(RoleArn="arn:minio:iam:::role/bench", RoleSessionName="bench")["Credentials"]
    temporary = {
        "AWS_ACCESS_KEY_ID": session["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": session["SecretAccessKey"],
        "AWS_SESSION_TOKEN": session["SessionToken"],
    }
    patterns = ["odd", "many", "many/part 1?", "odd/*/a *", "pair.zip/*.en", *(f"odd/{n}/{n}" for n in ODD_NAMES)]
    cases: list[tuple[str, str, dict[str, str]]] = [(each, f"s3://corpus/{each}", {}) for each in patterns]
    cases += [("odd", "s3://corpus/odd", temporary), ("odd", "s3://corpus/odd", {"AWS_REGION": "us-west-2"})]
    for key in ["pair.zip", "odd/a b/a b", "odd/empty"]:
        cases.append((key, s3.generate_presigned_url("get_object", {"Bucket": "corpus", "Key": key}), {}))
    failures = 0
    for pattern, address, variables in cases:
        near, far = feed(f"disk/{pattern}", {}), feed(address, variables)
        same = (near.returncode, near.stdout) == (far.returncode, far.stdout)
        if not same or not (near.stdout or "empty" in pattern):
            failures += 1
            print(f"{pattern} differs, with {sorted(variables)}:\n{near.stderr.decode()}{far.stderr.decode()}")
    refused = b"SignatureDoesNotMatch" in feed("s3://corpus/odd", {"AWS_SECRET_ACCESS_KEY": "wrong"}).stderr
    print(f"{len(cases) - failures} of {len(cases)} addresses read as on disk. A wrong secret is refused: {refused}.")
    return failures == 0 and refused


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Returns the seconds that passed, and those of the processor, without the server's."""

    def used() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    start, before = time.monotonic(), used()
    work()
    return time.monotonic() - start, used() - before


def measure(s3: Any, name: str, rounds: int) -> None:
    def download() -> None:
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket="corpus", Prefix=name):
            for entry in page["Contents"]:
                for _ in s3.get_object(Bucket="corpus", Key=entry["Key"])["Body"].iter_chunks(1 << 20):
                    pass

    ways = {
        "feed from disk": lambda: feed(f"disk/{name}", {}, subprocess.DEVNULL).check_returncode(),
        "feed from S3": lambda: feed(f"s3://corpus/{name}", {}, subprocess.DEVNULL).check_returncode(),
        "boto3, downloading only": download,
    }
    samples = [{way: timed(work) for way, work in ways.items()} for _ in range(rounds)]
    for way in ways:
        seconds, processor = (statistics.median(sample[way][part] for sample in samples) for part in (0, 1))
        print(f"{name:10} {way:24} {seconds:6.2f} s, {processor:6.2f} s of the processor")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minio", default="minio", help="MinIO's server")
    parser.add_argument("--mebibytes", type=int, default=512, help="the size of the large file")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["HOME"] = folder
        Path("job.toml").write_text("[data.a]\nshuffle = 'none'\n[train]\nuntil = '1 epoch'\n")
        write_corpus(Path("disk"), given.mebibytes)
        with minio(given.minio, Path(folder, "store")) as endpoint:
            os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_REGION=REGION, AWS_EC2_METADATA_DISABLED="true")
            os.environ.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
            config = Config(signature_version="s3v4", retries={"max_attempts": 10})
            s3 = boto3.client("s3", endpoint_url=endpoint, region_name=REGION, config=config)
            s3.create_bucket(Bucket="corpus")
            for file in Path("disk").rglob("*"):
                if file.is_file():
                    s3.upload_file(str(file), "corpus", str(file.relative_to("disk")))
            passed = check(s3, boto3.client("sts", endpoint_url=endpoint, region_name=REGION))
            for name in ["large.txt", "many"]:
                measure(s3, name, given.rounds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
