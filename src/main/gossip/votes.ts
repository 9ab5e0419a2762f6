import { asBuffer } from "../../shared/bytes.js";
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
import type { Chain } from "../chain/chain.js";
import { checkGossipVote } from "../fork-choice/gossip-checks.js";
import { Vote } from "../fork-choice/vote-map.js";

/** The two signature schemes differ in length alone. */
export function signedAttestationType(sizeBytes: number): typeof SignedAttestation {
  const isTestScheme = sizeBytes === TestSchemeSignedAttestation.fixedSize;
  return isTestScheme ? TestSchemeSignedAttestation : SignedAttestation;
}

function checkedVote(chain: Chain, data: AttestationData): Vote {
  const head = checkGossipVote(chain.forkChoice, data, chain.currentInterval());
  return new Vote(asBuffer(AttestationData.serialize(data)), head);
}

async function verify({ services }: Chain, task: VerifyVoteTask): Promise<void> {
  if (!services.pool.verifies || (await services.pool.run("verifyVote", task, "live"))) return;
  throw new VerityError("INVALID_SIGNATURE", `the ${task.kind} does not verify`);
}

async function counted(
  { services: { metrics } }: Chain,
  receive: () => Promise<void>,
): Promise<void> {
  try {
    await receive();
    metrics.validVotes.inc();
  } catch (error) {
    if (isRejection(error)) metrics.invalidVotes.inc();
    throw error;
  }
}

/** An aggregate's voters join the pending votes, and its proof the pending pool. */
export function receiveAggregate(chain: Chain, ssz: Uint8Array): Promise<void> {
  return counted(chain, async () => {
    const message = decodeSsz(SignedAggregatedAttestation, ssz);
    const vote = checkedVote(chain, message.data);
    const voters: Bitlist = SingleMessageAggregate.fields.participants.serialize(
      message.proof.participants,
    );
    checkVoters(voters, chain.origin.validatorCount, "VALIDATOR_NOT_IN_STATE");
    await verify(chain, { kind: "aggregate", voters, data: vote.data, proof: message.proof.proof });
    chain.pools.addAggregate(vote, message);
    await chain.writer.addPendingVote(vote, voters);
  });
}

/** A single attestation changes no vote map. */
export function receiveAttestation(
  chain: Chain,
  ssz: Uint8Array,
  keepSignature: boolean,
): Promise<void> {
  return counted(chain, async () => {
    const message = decodeSsz(signedAttestationType(ssz.length), ssz);
    const vote = checkedVote(chain, message.data);
    const validator = Number(message.validatorIndex);
    if (validator >= chain.origin.validatorCount) {
      throw new VerityError(
        "VALIDATOR_NOT_IN_STATE",
        `there is no validator ${message.validatorIndex}`,
      );
    }
    const voters = bitlistOf([validator], validator + 1);
    await verify(chain, { kind: "attestation", voters, data: vote.data, proof: message.signature });
    if (keepSignature) chain.pools.addSignature(vote, message);
  });
}
