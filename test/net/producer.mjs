// A node in a process of its own, which does as its parent says.
import { openDatabase } from "verity-db";
import { startNetwork } from "verity-db/net";

let db;
let network;

const calls = {
  async open(options) {
    db = await openDatabase({ inMemory: true, verifier: "none", workers: 0, ...options });
    db.startTicker();
  },
  async join(options) {
    network = await startNetwork(db, options);
    return network.addresses[0];
  },
  leave: () => network.close(),
  async import(blocks) {
    for (const ssz of blocks) await db.importBlock(ssz);
  },
  publish: (ssz) => network.publishBlock(ssz),
  head: () => db.status().head.root,
  metrics: async () => (await db.metrics()) + (await network.metrics()),
};

process.on("message", async ({ id, name, argument }) => {
  try {
    process.send({ id, result: await calls[name](argument) });
  } catch (error) {
    process.send({ id, error });
  }
});
process.on("disconnect", () => process.exit());
