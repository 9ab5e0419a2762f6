// A node's main loop around the engine: it proposes, attests and aggregates for all four validators
// of a new chain. Signatures and proofs are STAND-INS that prove nothing, and the clock is simulated.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Database, openDatabase } from "verity-db";
import {
  AttestationData,
  BitArray,
  SignedAggregatedAttestation,
  SignedAttestation,
  SignedBlock,
} from "verity-db/ssz";
import { generateChain } from "verity-db/testing";

const SLOTS = 12;
const INTERVALS_PER_SLOT = 5;
const INTERVAL_MS = 800;
const MAX_VOTES_IN_BLOCK = 8;

const standInSignature = (): Uint8Array => new Uint8Array(2536);
const standInProof = (): Uint8Array => new TextEncoder().encode("stand-in, not a proof");

async function propose(db: Database, slot: number): Promise<void> {
  const proposer = slot % db.validatorCount;
  const parent = await db.proposalHead(slot);
  // A block may hold each vote once; a real builder merges the proofs that share one.
  const byVote = new Map(
    db
      .aggregates("known")
      .map(({ data, proof }) => [
        Buffer.from(AttestationData.hashTreeRoot(data)).toString("hex"),
        { data, aggregationBits: proof.participants },
      ]),
  );
  const { block } = await db.tryBlock({
    slot: BigInt(slot),
    proposerIndex: BigInt(proposer),
    parentRoot: Buffer.from(parent.root.slice(2), "hex"),
    body: { attestations: [...byVote.values()].slice(-MAX_VOTES_IN_BLOCK) },
  });
  // An XMSS key must never sign twice for a slot, so the claim is on disk before the signature exists.
  await db.signing.reserve(proposer, "proposal", slot);
  await db.importBlock(SignedBlock.serialize({ block, proof: { proof: standInProof() } }));
}

async function attest(db: Database, slot: number): Promise<void> {
  const data = await db.attestationData(slot);
  for (let validator = 0; validator < db.validatorCount; validator++) {
    await db.signing.reserve(validator, "attestation", slot);
    const vote = { validatorIndex: BigInt(validator), data, signature: standInSignature() };
    await db.submitAttestation(SignedAttestation.serialize(vote));
  }
}

async function aggregate(db: Database): Promise<void> {
  for (const { data, signatures } of db.drainSignatures()) {
    const participants = BitArray.fromBitLen(db.validatorCount);
    for (const { validator } of signatures) participants.set(validator, true);
    const proof = { participants, proof: standInProof() };
    await db.submitAggregate(SignedAggregatedAttestation.serialize({ data, proof }));
  }
}

/** By interval. The last two, the safe target and accepting votes, are the tick's own work. */
const DUTIES = [propose, attest, aggregate];

const { genesis } = generateChain({ slots: 1, validators: 4 });
const datadir = await mkdtemp(join(tmpdir(), "verity-node-"));
let nowMs = genesis.genesisTime * 1000;
try {
  const db = await openDatabase({ datadir, genesis, verifier: "none", clock: () => nowMs });
  try {
    if (db.signing.notBehindClock().length > 0) throw new Error("the clock has gone back");
    console.log("Signatures and proofs are stand-ins; nothing is verified.");
    db.on("finalized", ({ slot }) => console.log(`  finalized slot ${slot}`));
    while (db.status().interval < (SLOTS + 1) * INTERVALS_PER_SLOT - 1) {
      // A real node sleeps until the next interval here, and passes gossip to the engine meanwhile.
      nowMs += INTERVAL_MS;
      const slot = db.currentSlot();
      const phase = db.currentInterval() % INTERVALS_PER_SLOT;
      await db.tick({ hasProposal: phase === 0 });
      if (slot > 0) await DUTIES[phase]?.(db, slot);
      if (phase < INTERVALS_PER_SLOT - 1) continue;
      const { head, justified, finalized } = db.status();
      console.log(
        `slot ${slot}: head ${head.slot}, justified ${justified.slot}, finalized ${finalized.slot}`,
      );
    }
  } finally {
    await db.close();
  }
} finally {
  await rm(datadir, { recursive: true, force: true });
}
