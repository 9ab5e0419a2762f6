import { z } from "zod";
import { firstIntervalOf, slotOf } from "../../../../shared/clock.js";
import { messageOf, present } from "../../../../shared/errors.js";
import {
  Block,
  SignedAggregatedAttestation,
  SignedAttestation,
  TestSchemeSignedAttestation,
} from "../../../../shared/ssz/containers.js";
import { signedBlockOf } from "../../../../shared/ssz/values.js";
import { expectEqual, expectRejection, type Verdict } from "../assertions.js";
import { chainOf } from "../chain-from-vector.js";
import { jsonOf } from "../json-values.js";
import { VectorDatabase } from "../vector-database.js";

const checkpoint = z.object({ root: z.string(), slot: z.int() });

const expectations = z.object({
  valid: z.boolean(),
  rejectionReason: z.string().nullish(),
  checks: z.object({ attestationTargetSlot: z.int().nullish() }).nullish(),
  storeSnapshot: z.object({
    time: z.int(),
    headRoot: z.string(),
    safeTargetRoot: z.string(),
    latestJustified: checkpoint,
    latestFinalized: checkpoint,
  }),
});

const stepSchema = z.discriminatedUnion("stepType", [
  expectations.extend({
    stepType: z.literal("tick"),
    time: z.number().nullish(),
    interval: z.int().nullish(),
    hasProposal: z.boolean().default(false),
  }),
  expectations.extend({
    stepType: z.literal("block"),
    tickToSlot: z.boolean().default(true),
    block: jsonOf(Block),
  }),
  expectations.extend({
    stepType: z.literal("attestation"),
    isAggregator: z.boolean().default(false),
    attestation: z.union([
      jsonOf(SignedAttestation).transform((value) => SignedAttestation.serialize(value)),
      jsonOf(TestSchemeSignedAttestation).transform((value) =>
        TestSchemeSignedAttestation.serialize(value),
      ),
    ]),
  }),
  expectations.extend({
    stepType: z.literal("gossipAggregatedAttestation"),
    attestation: jsonOf(SignedAggregatedAttestation),
  }),
]);
type Step = z.output<typeof stepSchema>;

const forkChoiceVector = z.object({
  steps: z.array(stepSchema),
  rejectionReason: z.string().nullish(),
});

const VERIFIER_REASONS = ["INVALID_SIGNATURE", "INVALID_BLOCK_PROOF"];

async function perform(node: VectorDatabase, step: Step): Promise<unknown> {
  switch (step.stepType) {
    case "tick": {
      const interval = step.interval ?? node.intervalAt(z.number().parse(step.time));
      return node.advance(interval, step.hasProposal);
    }
    case "block":
      if (step.tickToSlot) await node.advance(firstIntervalOf(Number(step.block.slot)), true);
      return node.db.importBlock(signedBlockOf(step.block), { wait: false });
    case "attestation":
      return node.db.submitAttestation(step.attestation, { keepSignature: step.isAggregator });
    case "gossipAggregatedAttestation":
      return node.db.submitAggregate(SignedAggregatedAttestation.serialize(step.attestation));
  }
}

/** Returns whether the safe target differs, which is allowed only when a real prover is needed. */
async function compare(node: VectorDatabase, { storeSnapshot, checks }: Step): Promise<boolean> {
  const { interval, head, justified, finalized, safeTarget } = node.db.status();
  expectEqual("the time", interval, storeSnapshot.time);
  expectEqual("the head", head.root, storeSnapshot.headRoot);
  expectEqual("the justified checkpoint", justified, storeSnapshot.latestJustified);
  expectEqual("the finalized checkpoint", finalized, storeSnapshot.latestFinalized);
  // The attestation target derives from the safe target, and differs along with it.
  if (node.aggregatedOverPendingVotes && safeTarget.root !== storeSnapshot.safeTargetRoot)
    return true;
  expectEqual("the safe target", safeTarget.root, storeSnapshot.safeTargetRoot);
  if (typeof checks?.attestationTargetSlot === "number") {
    const { target } = await node.db.attestationData(slotOf(interval));
    expectEqual("the attestation target's slot", Number(target.slot), checks.attestationTargetSlot);
  }
  return false;
}

async function replay(node: VectorDatabase, steps: Step[], reopens: boolean): Promise<Verdict> {
  let safeTargetDiffered = false;
  for (const [index, step] of steps.entries()) {
    try {
      expectEqual("`valid`", !step.rejectionReason, step.valid);
      await expectRejection(step.rejectionReason, () => perform(node, step));
      if (reopens) await node.reopen();
      if (await compare(node, step)) safeTargetDiffered = true;
    } catch (error) {
      throw new Error(`step ${index} (${step.stepType}): ${messageOf(error)}`, { cause: error });
    }
  }
  return safeTargetDiffered
    ? { skipped: "only the safe target differs, after a prover rebuilt the pending votes" }
    : "passed";
}

/** With a `datadir`, it runs on disk and restarts the database after every step. */
export async function checkForkChoice(vector: unknown, datadir?: string): Promise<Verdict> {
  const { steps, rejectionReason } = forkChoiceVector.parse(vector);
  if (steps.some((step) => VERIFIER_REASONS.includes(step.rejectionReason ?? "")))
    return { skipped: "it needs an XMSS verifier" };
  const chain = present(chainOf(vector), "the vector's anchor state");
  if (rejectionReason && steps.length === 0) {
    const openAndClose = async (): Promise<void> =>
      (await VectorDatabase.open(chain, datadir)).db.close();
    await expectRejection(rejectionReason, openAndClose);
    return "passed";
  }
  const node = await VectorDatabase.open(chain, datadir);
  try {
    return await replay(node, steps, datadir !== undefined);
  } finally {
    await node.db.close();
  }
}
