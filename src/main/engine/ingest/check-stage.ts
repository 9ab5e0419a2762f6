// Stage 4. The workers' side is `check-roots.ts` and `verify.ts` in `shared/tasks/`.

import { ignore } from "../../../shared/async/promises.js";
import { refOf } from "../../../shared/bytes.js";
import {
  asVerityError,
  deserializeError,
  present,
  type VerityError,
} from "../../../shared/errors.js";
import { packPostStates } from "../../../shared/tasks/check-roots.js";
import type { VerifyBlockTask } from "../../../shared/tasks/messages.js";
import type { DecodedBlock } from "../../../shared/tasks/slab-block-layout.js";
import { firstFault, invalidProof } from "../../../shared/transition/block-checks.js";
import type { CheckedBlock } from "../chain/writes/block-rows.js";
import type { RunTask } from "./decode-stage.js";
import type { StagedBatch, StagedBlock } from "./transition-stage.js";

/** A batch that ends before its first bad block. If there is one, it is the `stop`. */
export interface CheckedBatch extends StagedBatch {
  readonly blocks: readonly CheckedBlock[];
}

export function proofTask({ slab, recordAt }: DecodedBlock): VerifyBlockTask {
  return { slab: slab.buffer as SharedArrayBuffer, recordAt };
}

/** Resolves with the first block whose post-state does not have the root that it claims. */
async function findWrongRoot(
  blocks: readonly StagedBlock[],
  runTask: RunTask,
): Promise<{ staged: StagedBlock | undefined; error: VerityError } | undefined> {
  const extensions = blocks.filter((staged) => staged.kind === "extension");
  if (extensions.length === 0) return undefined;
  const postStates = extensions.map(({ block, state, diff }) => ({
    header: block.header,
    frontier: state.history.frontier,
    diff,
  }));
  const failure = await runTask("checkRoots", packPostStates(postStates));
  return failure && { staged: extensions[failure.index], error: deserializeError(failure.error) };
}

/** Checks the state roots and, if the node `verifies`, the proofs, all in parallel. */
export async function checkBatch(
  batch: StagedBatch,
  runTask: RunTask,
  verifies: boolean,
): Promise<CheckedBatch> {
  const findingWrongRoot = findWrongRoot(batch.blocks, runTask);
  const proofs = batch.blocks.map(({ kind, block }) => {
    const needsProof = verifies && kind !== "known" && kind !== "expired";
    return needsProof ? runTask("verifyBlock", proofTask(block)) : undefined;
  });
  // After the first failure the other results are not awaited, so their rejections are ignored.
  for (const proof of proofs) proof?.catch(ignore);

  const blocks: CheckedBlock[] = [];
  try {
    const wrongRoot = await findingWrongRoot;
    for (const [at, staged] of batch.blocks.entries()) {
      const proof = proofs[at];
      const fault = firstFault({
        proof: proof && !(await proof) ? invalidProof() : undefined,
        transition: staged.kind === "rejected" ? staged.error : undefined,
        stateRoot: staged === wrongRoot?.staged ? wrongRoot.error : undefined,
      });
      if (fault) throw fault;
      blocks.push(staged as CheckedBlock);
    }
    return { ...batch, blocks };
  } catch (thrown) {
    const error = asVerityError(thrown, "WORKER_FAILED", "cannot check the block");
    const { block } = present(batch.blocks[blocks.length], "the failed block");
    const { byteOffset } = present(batch.chunks[blocks.length], "its chunk");
    return { ...batch, blocks, stop: { error, byteOffset, block: refOf(block) } };
  }
}
