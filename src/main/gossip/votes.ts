import { asBuffer } from "../../shared/bytes.js";
import type { ChainClock } from "../../shared/clock.js";
import { isRejection, VerityError } from "../../shared/errors.js";
import { type Bitlist, bitlistOf } from "../../shared/ssz/bitlist.js";
import { decodeSsz } from "../../shared/ssz/decode.js";
import {
  AttestationData,
  SignedAggregatedAttestation,
  SignedAttestation,
  SingleMessageAggregate,
  TestSchemeSignedAttestation,
} from "../../shared/ssz/types.js";
import type { VerifyVoteTask } from "../../shared/tasks/messages.js";
import { checkVoters } from "../../shared/transition/attestations.js";
import type { Origin } from "../chain/origin.js";
import type { ChainWriter } from "../chain/writes/writer.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import { checkGossipVote } from "../fork-choice/gossip-checks.js";
import { Vote } from "../fork-choice/vote-map.js";
import type { VotePools } from "../fork-choice/vote-pools.js";
import type { WorkerPool } from "../pool/worker-pool.js";
import type { Metrics } from "../telemetry/metrics.js";

export interface VoteParts {
  readonly clock: ChainClock;
  readonly origin: Origin;
  readonly forkChoice: ForkChoice;
  readonly pools: VotePools;
  readonly pool: WorkerPool;
  readonly writer: ChainWriter;
  readonly metrics: Metrics;
}

/** The two signature schemes differ in length alone. */
export function signedAttestationType(sizeBytes: number): typeof SignedAttestation {
  const isTestScheme = sizeBytes === TestSchemeSignedAttestation.fixedSize;
  return isTestScheme ? TestSchemeSignedAttestation : SignedAttestation;
}

function checkedVote(parts: VoteParts, data: AttestationData): Vote {
  const head = checkGossipVote(parts.forkChoice, data, parts.clock.interval());
  return new Vote(asBuffer(AttestationData.serialize(data)), head);
}

async function verify({ pool }: VoteParts, task: VerifyVoteTask): Promise<void> {
  const priority = task.kind === "aggregate" ? "aggregate" : "vote";
  if (!pool.verifies || (await pool.run("verifyVote", task, priority))) return;
  throw new VerityError("INVALID_SIGNATURE", `the ${task.kind} does not verify`);
}

async function counted({ metrics }: VoteParts, receive: () => Promise<void>): Promise<void> {
  try {
    await receive();
    metrics.validVotes.inc();
  } catch (error) {
    if (isRejection(error)) metrics.invalidVotes.inc();
    throw error;
  }
}

/** An aggregate's voters join the pending votes, and its proof the pending pool. */
export function receiveAggregate(parts: VoteParts, ssz: Uint8Array): Promise<void> {
  return counted(parts, async () => {
    const message = decodeSsz(SignedAggregatedAttestation, ssz);
    const vote = checkedVote(parts, message.data);
    const voters: Bitlist = SingleMessageAggregate.fields.participants.serialize(
      message.proof.participants,
    );
    checkVoters(voters, parts.origin.validatorCount, "VALIDATOR_NOT_IN_STATE");
    await verify(parts, { kind: "aggregate", voters, data: vote.data, proof: message.proof.proof });
    parts.pools.addAggregate(vote, message);
    await parts.writer.addPendingVote(vote, voters);
  });
}

/** A single attestation changes no vote map. */
export function receiveAttestation(
  parts: VoteParts,
  ssz: Uint8Array,
  keepSignature: boolean,
): Promise<void> {
  return counted(parts, async () => {
    const message = decodeSsz(signedAttestationType(ssz.length), ssz);
    const vote = checkedVote(parts, message.data);
    const validator = Number(message.validatorIndex);
    if (validator >= parts.origin.validatorCount) {
      throw new VerityError(
        "VALIDATOR_NOT_IN_STATE",
        `there is no validator ${message.validatorIndex}`,
      );
    }
    const voters = bitlistOf([validator], validator + 1);
    await verify(parts, { kind: "attestation", voters, data: vote.data, proof: message.signature });
    if (keepSignature) parts.pools.addSignature(vote, message);
  });
}
