import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.labwatt.v1.Constraints;
import io.labwatt.v1.DiagnosticsServiceGrpc;
import io.labwatt.v1.PredictRequest;
import io.labwatt.v1.PredictResponse;
import io.labwatt.v1.Result;
import io.labwatt.v1.Specimen;
import io.labwatt.v1.Value;
import java.util.concurrent.TimeUnit;

/** Scores one specimen on `labwatt demo --keep-serving`: mvn -q compile exec:java */
public final class Predict {
  public static void main(String[] arguments) {
    Specimen.Builder specimen =
        Specimen.newBuilder()
            .setId("S1")
            .putValues("Age", number(71, "years"))
            .putValues("Sex", text("F"))
            .putValues("pH", number(6.5, ""))
            .putValues("Leukocyte esterase", text("++"))
            .putValues("Nitrite", text("pos"))
            .putValues("Protein", text("trace"))
            .putValues("WBC", text("10-25"))
            .putValues("Bacteria", text("moderate"))
            .putValues("Squamous cells", text("rare"))
            .putValues("Glucose", number(5.4, "mmol/L"));
    PredictRequest request =
        PredictRequest.newBuilder()
            .setTask("synthetic-urinalysis")
            .setConstraints(Constraints.newBuilder().setMinAuroc(0.7))
            .addSpecimens(specimen)
            .build();

    String address = arguments.length > 0 ? arguments[0] : "127.0.0.1:50051";
    ManagedChannel channel = ManagedChannelBuilder.forTarget(address).usePlaintext().build();
    try {
      print(
          DiagnosticsServiceGrpc.newBlockingStub(channel)
              .withDeadlineAfter(5, TimeUnit.SECONDS)
              .predict(request));
    } finally {
      channel.shutdownNow();
    }
  }

  private static void print(PredictResponse response) {
    for (Result result : response.getResultsList()) {
      // Ask first: a refused specimen's getPrediction() reads as probability 0.
      String outcome =
          result.hasPrediction()
              ? result.getPrediction().getLabel() + " " + result.getPrediction().getProbability()
              : "refused: " + result.getRefusal().getMessage();
      System.out.println(result.getId() + " " + outcome);
    }
    System.out.printf(
        "%s, version %s: %s J (%s)%n",
        response.getModel(),
        response.getVersion(),
        response.getReceipt().getJoules(),
        response.getReceipt().getEnergySource());
  }

  private static Value number(double number, String unit) {
    return Value.newBuilder().setNumber(number).setUnit(unit).build();
  }

  private static Value text(String text) {
    return Value.newBuilder().setText(text).build();
  }
}
