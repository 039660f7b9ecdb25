// Upload a cross, fit models, and read a result and an error: node example.js URL KEY FILE
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { AnalysesApi, Configuration, DatasetsApi, ProblemFromJSON, ResponseError } from "./dist";

async function main(basePath: string, accessToken: string, path: string) {
  const configuration = new Configuration({ basePath, accessToken });
  const analyses = new AnalysesApi(configuration);

  const files = [new File([readFileSync(path)], basename(path))];
  const dataset = await new DatasetsApi(configuration).createDataset({ files });

  const request = {
    datasetId: dataset.id,
    a: { column: "D5M357" },
    b: { column: "D13M147" },
    trait: { column: "outcome", affected: "died" },
    models: ["IAM(a2/b1)", "additive"],
  };
  let job = await analyses.createPenetranceFit({ penetranceFitRequest: request });
  while (!job.done) job = await analyses.getPenetranceFit({ id: job.id, wait: 30 });
  const best = job.result!.models[0];
  console.log(`${best.name} p_a2=${best.parameters.pA2!.toFixed(3)}`);

  try {
    await analyses.createPenetranceFit({ penetranceFitRequest: { ...request, models: ["unheard-of"] } });
  } catch (error) {
    const problem = ProblemFromJSON(await (error as ResponseError).response.json());
    console.log(problem.status, problem.errors![0].pointer);
  }
}

main(process.argv[2], process.argv[3], process.argv[4]);
