// Scores one specimen on `labwatt demo --keep-serving`: npm install && node predict.js [HOST:PORT]
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const proto = new URL("../../../protos/labwatt/v1/diagnostics.proto", import.meta.url);
// `defaults` fills in a probability of exactly 0, which protobuf does not send.
const definition = loadSync(fileURLToPath(proto), { oneofs: true, defaults: true });
const { DiagnosticsService } = grpc.loadPackageDefinition(definition).labwatt.v1;
const address = process.argv[2] ?? "127.0.0.1:50051";
const client = new DiagnosticsService(address, grpc.credentials.createInsecure());

const values = {
  Age: { number: 71 },
  Sex: { text: "F" },
  pH: { number: 6.5 },
  "Leukocyte esterase": { text: "++" },
  Nitrite: { text: "pos" },
  Protein: { text: "trace" },
  WBC: { text: "10-25" },
  Bacteria: { text: "moderate" },
  "Squamous cells": { text: "rare" },
  Glucose: { number: 5.4, unit: "mmol/L" },
};
const request = {
  task: "synthetic-urinalysis",
  constraints: { minAuroc: 0.7 },
  specimens: [{ id: "S1", values }],
};

client.predict(request, { deadline: Date.now() + 5000 }, (error, response) => {
  client.close();
  if (error) {
    console.error(error.message);
    process.exit(1);
  }
  for (const { id, outcome, prediction, refusal } of response.results) {
    if (outcome === "prediction") console.log(id, prediction.label, prediction.probability);
    else console.log(id, "refused:", refusal.message);
  }
  const { joules, energySource } = response.receipt;
  console.log(`${response.model}, version ${response.version}: ${joules} J (${energySource})`);
});
