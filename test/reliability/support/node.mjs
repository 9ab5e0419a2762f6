// A node under test: imports a response while it reserves slots, and reports each acknowledgement.
import { createReadStream, writeSync } from "node:fs";
import { openDatabase } from "../../../dist/index.js";

const {
  options,
  nowMs,
  response,
  manifest,
  firstSlot = 0,
  linger,
  readsBack,
} = JSON.parse(process.argv[2]);
const report = (event, value) => writeSync(1, `${JSON.stringify({ event, value })}\n`);
const failed = (event) => (error) => report(event, error.code ?? String(error));
if (linger) process.stdin.resume();

const db = await openDatabase({
  verifier: "none",
  trustWatermarks: true,
  clock: () => nowMs,
  ...options,
});
let isImporting = true;

async function sign() {
  for (let slot = firstSlot; isImporting; slot++) {
    try {
      await db.signing.reserve(0, "proposal", slot);
      report("granted", slot);
    } catch (error) {
      if (error.code !== "SLOT_ALREADY_SIGNED") return failed("signing failed")(error);
    }
  }
}

db.on("finalized", ({ slot }) => report("finalized", slot));
db.on("stopped", failed("stopped"));
if (manifest) await db.modules.load(manifest);
const signing = sign();
await db
  .importResponse(createReadStream(response), {
    onProgress: ({ last }) => report("stored", last.slot),
  })
  .then(({ failure }) => report("imported", failure?.code ?? "all"), failed("import failed"));
isImporting = false;
await signing;
await db.signing.reserve(1, "proposal", firstSlot).catch(failed("later reservation failed"));
await db.flush().catch(failed("later flush failed"));
await db.modules.caughtUp().catch(failed("module failed"));
for (const { error } of db.modules.list()) if (error) report("module error", error);
if (readsBack) {
  let proofs = 0;
  for (let slot = 1; slot <= db.status().head.slot; slot++)
    if ((await db.getBlock(slot)).proof) proofs++;
  report("read", proofs);
}
await db.close();
report("closed");
