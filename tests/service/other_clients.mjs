// Calls echo_server.py over mutual TLS, and prints a line of JSON for each thing that it tries.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [root, address, ca, cert, key] = process.argv.slice(2);
const require = createRequire(`${root}/clients/examples/node/`);
const grpc = require("@grpc/grpc-js");
const definition = require("@grpc/proto-loader").loadSync(`${root}/protos/labwatt/v1/diagnostics.proto`);
const { DiagnosticsService } = grpc.loadPackageDefinition(definition).labwatt.v1;
const tls = grpc.credentials.createSsl(...[ca, key, cert].map((path) => readFileSync(path)));
const client = new DiagnosticsService(address, tls, { "grpc.enable_http_proxy": 0 });

const print = (value) => console.log(JSON.stringify(value));
const deadline = Date.now() + 40_000;
const predict = (request) => new Promise((resolve) => client.predict(request, { deadline }, resolve));

function stream(requests, halfClose) {
  const call = client.predictStream();
  const ids = [];
  call.on("data", (response) => ids.push(response.requestId)).on("error", () => {});
  requests.forEach((request) => call.write(request));
  if (halfClose) call.end();
  return new Promise((resolve) => call.on("status", ({ code }) => resolve({ ids, status: grpc.status[code] })));
}

const error = await predict({ task: "fail" });
print([grpc.status[error.code], error.details, error.metadata.get("grpc-status-details-bin").length]);
print(await stream(Array.from({ length: 100 }, (_, n) => ({ requestId: `${n}` })), true));
// These are more than the server takes on one connection, so the rest wait their turn here.
const burst = await Promise.all(Array.from({ length: 600 }, () => predict({})));
print(burst.filter(Boolean).map((failure) => failure.details));

// The test now stops the server, while these callers go on until it has gone.
const idle = stream([], false);
const statuses = new Set();
async function callUntilGone() {
  for (let failure; !failure || failure.details.includes("stopping"); ) {
    failure = await predict({});
    statuses.add(grpc.status[failure?.code ?? 0]);
  }
}
await Promise.all(Array.from({ length: 32 }, callUntilGone));
print([(await idle).status, [...statuses].sort()]);
client.close();
