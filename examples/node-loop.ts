// A node's main loop around the engine: it proposes, attests and aggregates for all four validators
// of a new chain. Signatures and proofs are STAND-INS that prove nothing, and the clock is simulated.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  type Database,
  type GossipKind,
  INTERVAL_MS,
  INTERVALS_PER_SLOT,
  openDatabase,
} from "verity-db";
import {
  BitArray,
  SignedAggregatedAttestation,
  SignedAttestation,
  SignedBlock,
} from "verity-db/ssz";
import { generateChain } from "verity-db/testing";

const SLOTS = 12;
const standInSignature = (): Uint8Array => new Uint8Array(2536);
const standInProof = (): Uint8Array => new TextEncoder().encode("stand-in, not a proof");

/** A node's own messages take the same way in as its peers'. A real one then gossips them. */
async function publish(db: Database, kind: GossipKind, ssz: Uint8Array): Promise<void> {
  const { verdict, message } = await db.receiveGossip(kind, ssz);
  if (verdict !== "accept") throw new Error(`our own ${kind} was not accepted: ${message}`);
}

async function propose(db: Database, slot: number): Promise<void> {
  // A real prover also takes `aggregates` and `claims` from here, and merges them into one proof.
  const { block } = await db.buildBlock(slot);
  // An XMSS key must never sign twice for a slot, so the claim is on disk before the signature exists.
  await db.signing.reserve(Number(block.proposerIndex), "proposal", slot);
  await publish(db, "block", SignedBlock.serialize({ block, proof: { proof: standInProof() } }));
}

async function attest(db: Database, slot: number): Promise<void> {
  const data = await db.attestationData(slot);
  for (let validator = 0; validator < db.validatorCount; validator++) {
    await db.signing.reserve(validator, "attestation", slot);
    const vote = { validatorIndex: BigInt(validator), data, signature: standInSignature() };
    await publish(db, "attestation", SignedAttestation.serialize(vote));
  }
}

async function aggregate(db: Database): Promise<void> {
  for (const { data, signatures } of db.drainSignatures()) {
    const participants = BitArray.fromBitLen(db.validatorCount);
    for (const { validator } of signatures) participants.set(validator, true);
    const proof = { participants, proof: standInProof() };
    await publish(db, "aggregate", SignedAggregatedAttestation.serialize({ data, proof }));
  }
}

/** By interval. The last two, the safe target and accepting votes, are the tick's own work. */
const DUTIES = [propose, attest, aggregate];

const { genesis } = generateChain({ slots: 1, validators: 4 });
const datadir = await mkdtemp(join(tmpdir(), "verity-node-"));
// Nothing may be signed within a slot of the open, so this node starts two before genesis.
let nowMs = genesis.genesisTime * 1000 - 2 * INTERVALS_PER_SLOT * INTERVAL_MS;
const db = await openDatabase({ datadir, genesis, verifier: "none", clock: () => nowMs });
try {
  if (db.signing.aheadOfClock().some(({ slot }) => slot > db.currentSlot() + 1))
    throw new Error("the clock has gone back");
  console.log("Signatures and proofs are stand-ins; nothing is verified.");
  // A real node calls `db.startTicker()` instead, and does each duty on the `tick` event.
  for (let interval = 1; interval < (SLOTS + 1) * INTERVALS_PER_SLOT; interval++) {
    nowMs = genesis.genesisTime * 1000 + interval * INTERVAL_MS;
    await db.tick();
    const [slot, phase] = [db.currentSlot(), interval % INTERVALS_PER_SLOT];
    if (slot > 0 && db.shouldRunDuties()) await DUTIES[phase]?.(db, slot);
    if (phase < INTERVALS_PER_SLOT - 1) continue;
    const { head, justified, finalized } = db.status();
    console.log(
      `slot ${slot}: head ${head.slot}, justified ${justified.slot}, finalized ${finalized.slot}`,
    );
  }
} finally {
  await db.close();
  await rm(datadir, { recursive: true, force: true });
}
