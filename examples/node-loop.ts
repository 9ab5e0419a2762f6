// A validating node without libp2p: it proposes, attests and aggregates for all four validators of a
// new chain with short slots. Signatures and proofs are STAND-INS that prove nothing.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type GossipKind, openDatabase } from "verity-db";
import { type Publisher, runValidators } from "verity-db/net";
import { generateChain } from "verity-db/testing";
import { standInSigner } from "./devnet/stand-ins.js";

const FINAL_SLOT = 9;

const genesisTime = Math.ceil(Date.now() / 1000) + 1;
const { genesis } = generateChain({ slots: 1, validators: 4, genesisTime, slotMs: 500 });
const datadir = await mkdtemp(join(tmpdir(), "verity-node-"));
const db = await openDatabase({ datadir, genesis, verifier: "none" });

/** A node's own messages take the same way in as its peers'. A real transport then sends them on. */
async function publish(kind: GossipKind, ssz: Uint8Array): Promise<number> {
  const { verdict, message } = await db.receiveGossip(kind, ssz);
  if (verdict !== "accept") throw new Error(`our own ${kind} was not accepted: ${message}`);
  return 0;
}

const transport: Publisher = {
  publishBlock: (ssz) => publish("block", ssz),
  publishAggregate: (ssz) => publish("aggregate", ssz),
  publishAttestation: (ssz) => publish("attestation", ssz),
};

const stop = new AbortController();
db.on("head", ({ slot }) => {
  const { justified, finalized } = db.status();
  console.log(`head ${slot}, justified ${justified.slot}, finalized ${finalized.slot}`);
  if (finalized.slot >= FINAL_SLOT) stop.abort();
});
console.log("Signatures and proofs are stand-ins; nothing is verified.");
try {
  const validators = [0, 1, 2, 3];
  const signer = standInSigner(db.scheme);
  await runValidators(db, transport, {
    validators,
    signer,
    isAggregator: true,
    signal: stop.signal,
  });
} finally {
  await db.close();
  await rm(datadir, { recursive: true, force: true });
}
