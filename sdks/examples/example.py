"""Upload a cross, fit models, and read a result and an error: python example.py URL KEY FILE"""

import sys
from pathlib import Path

from twolocus_client import AuthenticatedClient
from twolocus_client.api.analyses import create_penetrance_fit, get_penetrance_fit
from twolocus_client.api.datasets import create_dataset
from twolocus_client.models import CreateDatasetFilesBody, Locus, PenetranceFitRequest, Trait
from twolocus_client.types import File

url, key, path = sys.argv[1:]
client = AuthenticatedClient(url, key)

upload = CreateDatasetFilesBody(files=[File(Path(path).read_bytes(), Path(path).name)])
dataset = create_dataset.sync(client=client, body=upload)

request = PenetranceFitRequest(
    dataset_id=dataset.id,
    a=Locus(column="D5M357"),
    b=Locus(column="D13M147"),
    trait=Trait(column="outcome", affected="died"),
    models=["IAM(a2/b1)", "additive"],
)
job = create_penetrance_fit.sync(client=client, body=request)
while not job.done:
    job = get_penetrance_fit.sync(job.id, client=client, wait=30)
best = job.result.models[0]
print(f"{best.name} p_a2={best.parameters.p_a2:.3f}")

request.models = ["unheard-of"]
problem = create_penetrance_fit.sync(client=client, body=request)
print(problem.status, problem.errors[0].pointer)
