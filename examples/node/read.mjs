// Prints each event of a source, then waits for more.
// Usage: node read.mjs DATA_DIR SOURCE
import { readFileSync } from "node:fs";
import { connect } from "@nats-io/transport-node";
import { jetstream } from "@nats-io/jetstream";

const [dataDir, source] = process.argv.slice(2);
const setting = (name) => readFileSync(`${dataDir}/${name}`, "utf8").trim();
const nats = await connect({ servers: setting("nats.address"), token: setting("nats.token") });

const reader = await jetstream(nats).consumers.get("WEBHOOKS", { filter_subjects: [`webhooks.${source}.>`] });
for await (const message of await reader.consume()) {
  const header = (name) => decodeURIComponent(message.headers.get(name));
  console.log(message.seq, header("Bridge-Id"), header("Bridge-Type"), message.string());
}
