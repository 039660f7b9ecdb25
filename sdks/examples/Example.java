// Upload a cross, fit models, and read a result and an error: java Example URL KEY FILE
import java.io.File;
import java.util.List;
import java.util.Locale;
import twolocus.ApiClient;
import twolocus.ApiException;
import twolocus.api.AnalysesApi;
import twolocus.api.DatasetsApi;
import twolocus.model.*;

public class Example {
  public static void main(String[] arguments) throws Exception {
    var client = new ApiClient();
    client.updateBaseUri(arguments[0]);
    client.setRequestInterceptor(request -> request.header("Authorization", "Bearer " + arguments[1]));
    var analyses = new AnalysesApi(client);

    var files = List.of(new File(arguments[2]));
    var upload = DatasetsApi.APICreateDatasetRequest.newBuilder().files(files).build();
    var dataset = new DatasetsApi(client).createDataset(upload);

    var request = new PenetranceFitRequest()
        .datasetId(dataset.getId())
        .a(new Locus().column("D5M357"))
        .b(new Locus().column("D13M147"))
        .trait(new Trait().column("outcome").affected("died"))
        .models(List.of("IAM(a2/b1)", "additive"));
    var job = analyses.createPenetranceFit(request, null, null);
    while (!job.getDone()) job = analyses.getPenetranceFit(job.getId(), 30.0);
    var best = job.getResult().getModels().get(0);
    System.out.printf(Locale.ROOT, "%s p_a2=%.3f%n", best.getName(), best.getParameters().getpA2());

    try {
      analyses.createPenetranceFit(request.models(List.of("unheard-of")), null, null);
    } catch (ApiException error) {
      var problem = client.getObjectMapper().readValue(error.getResponseBody(), Problem.class);
      System.out.println(problem.getStatus() + " " + problem.getErrors().get(0).getPointer());
    }
  }
}
