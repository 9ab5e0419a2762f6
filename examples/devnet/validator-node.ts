// A validating node: the engine, its network, and the duties of a few validators by the clock.
import { setTimeout as sleep } from "node:timers/promises";
import { type Database, type SigningRole, VerityError } from "verity-db";
import type { Network } from "verity-db/net";
import {
  BitArray,
  SignedAggregatedAttestation,
  SignedAttestation,
  SignedBlock,
} from "verity-db/ssz";
import { standInProof, standInSignature } from "./stand-ins.js";

export interface ValidatorNode {
  readonly db: Database;
  readonly network: Network;
  /** Those that are online. */
  readonly validators: Set<number>;
}

const INTERVALS_PER_SLOT = 5;
const INTERVAL_MS = 800;

/** A refusal of the slot costs one duty. Any other, such as `KEY_IN_USE`, stops the node. */
async function maySign(
  db: Database,
  validator: number,
  role: SigningRole,
  slot: number,
): Promise<boolean> {
  try {
    await db.signing.reserve(validator, role, slot);
    return true;
  } catch (error) {
    if (error instanceof VerityError && error.code.startsWith("SLOT_")) return false;
    throw error;
  }
}

async function propose({ db, network, validators }: ValidatorNode, slot: number): Promise<void> {
  const proposer = slot % db.validatorCount;
  if (!validators.has(proposer)) return;
  const { block } = await db.buildBlock(slot);
  if (!(await maySign(db, proposer, "proposal", slot))) return;
  await network.publishBlock(SignedBlock.serialize({ block, proof: { proof: standInProof() } }));
}

async function attest({ db, network, validators }: ValidatorNode, slot: number): Promise<void> {
  const data = await db.attestationData(slot);
  for (const validator of validators) {
    if (!(await maySign(db, validator, "attestation", slot))) continue;
    const vote = { validatorIndex: BigInt(validator), data, signature: standInSignature() };
    await network.publishAttestation(SignedAttestation.serialize(vote));
  }
}

async function aggregate({ db, network }: ValidatorNode): Promise<void> {
  for (const { data, signatures } of db.drainSignatures()) {
    const participants = BitArray.fromBitLen(db.validatorCount);
    for (const { validator } of signatures) participants.set(validator, true);
    const proof = { participants, proof: standInProof() };
    await network.publishAggregate(SignedAggregatedAttestation.serialize({ data, proof }));
  }
}

/** By interval. */
const DUTIES = [propose, attest, aggregate];

export async function runDuties(node: ValidatorNode, signal: AbortSignal): Promise<void> {
  const { db } = node;
  const stopTicking = db.startTicker();
  for (let done = INTERVALS_PER_SLOT - 1; !signal.aborted; ) {
    const interval = db.currentInterval();
    if (interval > done) {
      done = interval;
      const slot = Math.floor(interval / INTERVALS_PER_SLOT);
      if (db.shouldRunDuties()) await DUTIES[interval % INTERVALS_PER_SLOT]?.(node, slot);
    } else {
      const nextMs = db.genesisTime * 1000 + (done + 1) * INTERVAL_MS;
      await sleep(nextMs - Date.now(), undefined, { signal }).catch(() => {});
    }
  }
  stopTicking();
}
