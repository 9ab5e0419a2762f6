// Stage 4. The workers' side is `check-roots.ts` and `verify.ts` in `shared/tasks/`.

import { ignore } from "../../../shared/async/promises.js";
import { refOf } from "../../../shared/bytes.js";
import {
  asVerityError,
  deserializeError,
  present,
  type VerityError,
  withDetails,
} from "../../../shared/errors.js";
import { packPostStates } from "../../../shared/tasks/check-roots.js";
import type { VerifyBlockTask } from "../../../shared/tasks/messages.js";
import type { DecodedBlock } from "../../../shared/tasks/slab-block-layout.js";
import { firstFault, invalidProof } from "../../../shared/transition/block-checks.js";
import type { CheckedBlock, CheckedState, StateRows } from "../chain/writes/block-rows.js";
import type { RunTask } from "./decode-stage.js";
import type { StagedBatch, StagedBlock } from "./transition-stage.js";

/** A batch that ends before its first bad block. If there is one, it is the `stop`. */
export interface CheckedBatch extends StagedBatch {
  readonly blocks: readonly CheckedBlock[];
}

export function proofTask({ slab, recordAt }: DecodedBlock): VerifyBlockTask {
  return { slab: slab.buffer as SharedArrayBuffer, recordAt };
}

/** Why the block at `index` of a batch failed one check. */
interface Fault {
  readonly index: number;
  readonly error: VerityError;
}

const asFailure = (thrown: unknown): VerityError =>
  asVerityError(thrown, "WORKER_FAILED", "cannot check the block");

/** The first block whose post-state does not have the root that it claims. */
async function findWrongState(
  states: readonly StateRows[],
  runTask: RunTask,
): Promise<Fault | undefined> {
  if (states.length === 0) return undefined;
  const postStates = states.map(({ block, state, diff }) => ({
    header: block.header,
    history: state.history.frontier,
    diff,
  }));
  const failure = await runTask("checkRoots", packPostStates(postStates));
  return failure && { index: failure.index, error: deserializeError(failure.error) };
}

async function findWrongRoot(
  blocks: readonly StagedBlock[],
  runTask: RunTask,
): Promise<Fault | undefined> {
  const extensions = blocks.filter((staged) => staged.kind === "extension");
  const fault = await findWrongState(extensions, runTask);
  if (!fault) return undefined;
  return { ...fault, index: blocks.indexOf(present(extensions[fault.index], "the failed block")) };
}

/** For stored blocks, whose proofs were checked when they came. It throws at the first wrong root. */
export async function checkStates(
  states: readonly StateRows[],
  runTask: RunTask,
): Promise<readonly CheckedState[]> {
  const fault = await findWrongState(states, runTask);
  if (!fault) return states as CheckedState[];
  throw withDetails(fault.error, refOf(present(states[fault.index], "the failed block").block));
}

function startProofs(
  blocks: readonly StagedBlock[],
  runTask: RunTask,
): (Promise<boolean> | undefined)[] {
  return blocks.map(({ kind, block }) => {
    if (kind === "known" || kind === "expired" || kind === "too-old") return undefined;
    const proof = runTask("verifyBlock", proofTask(block));
    // After the first fault the other results are not awaited, so their rejections are ignored.
    proof.catch(ignore);
    return proof;
  });
}

/** The first block whose proof does not verify, or could not be checked. */
async function findBadProof(
  proofs: readonly (Promise<boolean> | undefined)[],
): Promise<Fault | undefined> {
  for (const [index, proof] of proofs.entries()) {
    const error = await proof?.then((isValid) => (isValid ? undefined : invalidProof()), asFailure);
    if (error) return { index, error };
  }
  return undefined;
}

/** A batch ends with the block that the transition has refused, if there is one. */
function findRejected(blocks: readonly StagedBlock[]): Fault | undefined {
  const last = blocks.at(-1);
  return last?.kind === "rejected" ? { index: blocks.length - 1, error: last.error } : undefined;
}

function endingAt(batch: StagedBatch, { index, error }: Fault): CheckedBatch {
  const { block } = present(batch.blocks[index], "the failed block");
  const { byteOffset } = present(batch.chunks[index], "its chunk");
  const blocks = batch.blocks.slice(0, index) as CheckedBlock[];
  return { ...batch, blocks, stop: { error, byteOffset, block: refOf(block) } };
}

/** Checks the state roots and, if the node `verifies`, the proofs, all in parallel. */
export async function checkBatch(
  batch: StagedBatch,
  runTask: RunTask,
  verifies: boolean,
): Promise<CheckedBatch> {
  const { blocks } = batch;
  const findingWrongRoot = findWrongRoot(blocks, runTask);
  const proofs = verifies ? startProofs(blocks, runTask) : [];
  let stateRoot: Fault | undefined;
  try {
    stateRoot = await findingWrongRoot;
  } catch (thrown) {
    return endingAt(batch, { index: 0, error: asFailure(thrown) });
  }
  const transition = findRejected(blocks);
  const last = (stateRoot ?? transition)?.index ?? blocks.length;
  const proof = await findBadProof(proofs.slice(0, last + 1));

  const index = proof?.index ?? last;
  const errorOf = (fault: Fault | undefined): VerityError | undefined =>
    fault?.index === index ? fault.error : undefined;
  const error = firstFault({
    proof: errorOf(proof),
    transition: errorOf(transition),
    stateRoot: errorOf(stateRoot),
  });
  return error ? endingAt(batch, { index, error }) : (batch as CheckedBatch);
}
