import { ignore } from "../../shared/async.js";
import { asVerityError, deserializeError, VerityError } from "../../shared/errors.js";
import { packPostStates } from "../../shared/tasks/check-roots.js";
import type { CheckRootsTask, TaskFailure, VerifyBlockTask } from "../../shared/tasks/messages.js";
import type { DecodedBlock } from "../../shared/tasks/slab-block-layout.js";
import type { CheckedBlock } from "../chain/writes/checked-block.js";
import type { StagedBlock } from "./transition-stage.js";

export interface CheckDeps {
  checkRoots(task: CheckRootsTask): Promise<TaskFailure | undefined>;
  /** Absent without a verifier. */
  verifyBlock: ((task: VerifyBlockTask) => Promise<boolean>) | undefined;
}

/** The blocks before the first that fails, and why that one did. */
export interface CheckResult {
  readonly passed: readonly CheckedBlock[];
  readonly error?: VerityError;
}

export function proofTask({ slab, recordAt }: DecodedBlock): VerifyBlockTask {
  return { slab: slab.buffer as SharedArrayBuffer, recordAt };
}

export const invalidProof = (): VerityError =>
  new VerityError("INVALID_BLOCK_PROOF", "the block's proof does not verify");

/** Checks state roots and proofs in parallel, and reports failures in the protocol's order. */
export async function checkRootsAndProofs(
  blocks: readonly StagedBlock[],
  { checkRoots, verifyBlock }: CheckDeps,
): Promise<CheckResult> {
  const extensions = blocks.filter((staged) => staged.kind === "extension");
  const parts = extensions.map(({ block, state, diff }) => ({
    header: block.header,
    frontier: state.history.frontier,
    diff,
  }));
  const roots = parts.length > 0 ? checkRoots(packPostStates(parts)) : undefined;
  const proofs = blocks.map(({ kind, block }) =>
    kind === "known" || kind === "expired" ? undefined : verifyBlock?.(proofTask(block)),
  );
  // After the first failure the other results are not awaited, so their rejections are ignored.
  for (const proof of proofs) proof?.catch(ignore);

  const passed: CheckedBlock[] = [];
  try {
    const wrongRoot = await roots;
    for (const [at, staged] of blocks.entries()) {
      const proof = proofs[at];
      if (proof && !(await proof)) throw invalidProof();
      if (staged.kind === "rejected") throw staged.error;
      if (wrongRoot && staged === extensions[wrongRoot.index])
        throw deserializeError(wrongRoot.error);
      passed.push(staged as CheckedBlock);
    }
    return { passed };
  } catch (error) {
    return { passed, error: asVerityError(error, "WORKER_FAILED", "cannot check the block") };
  }
}
