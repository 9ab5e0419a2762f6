import { abortError } from "../../../shared/async/promises.js";
import { type BlockRef, type Root, refOf, sameBytes } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { VerityError } from "../../../shared/errors.js";
import { splitState } from "../../../shared/ssz/state-bytes.js";
import type { DecodedBlock } from "../../../shared/tasks/slab-block-layout.js";
import type { Logger } from "../../../shared/telemetry.js";
import { type PostState, readPostState } from "../../../shared/transition/post-state.js";
import type { ChainInfo } from "../chain/chain-info.js";
import type { StoredHistory } from "../chain/history/stored-history.js";
import type { PostStates } from "../chain/reads/state-cache.js";
import type { ChainWriter } from "../chain/writes/chain-writer.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import type { Anchor } from "../genesis/anchor.js";
import type { CheckpointFiles, CheckpointUrl } from "../genesis/load-checkpoint.js";
import { proofTask } from "../ingest/check-stage.js";
import type { Ingest } from "../ingest/ingest.js";
import type { WorkerPool } from "../pool/worker-pool.js";

/** How to stop a move to a checkpoint. */
export interface CheckpointOptions {
  /** Stops the download. */
  readonly signal?: AbortSignal | undefined;
}

/** What became of a checkpoint. */
export interface CheckpointResult extends BlockRef {
  /** False if the database had that block already, or was past it. */
  readonly moved: boolean;
}

export interface MoveDeps {
  readonly chainInfo: ChainInfo;
  readonly clock: ChainClock;
  readonly forkChoice: ForkChoice;
  readonly history: StoredHistory;
  readonly postStates: PostStates;
  readonly pool: WorkerPool;
  readonly writer: ChainWriter;
  readonly ingest: Ingest;
  readonly logger: Logger;
}

const refusal = ({ slot }: BlockRef, problem: string): VerityError =>
  new VerityError("INVALID_CHECKPOINT", `the checkpoint at slot ${slot} ${problem}`);

/** The highest stored block that the checkpoint descends from, or nothing if it is not ahead. */
function findTip({ forkChoice, history }: MoveDeps, state: PostState): BlockNode | undefined {
  const { tree, finalized } = forkChoice;
  const { block } = state;
  const rootAt = (slot: number): Root =>
    slot === block.slot ? block.root : state.history.rootAt(slot);
  const isBehind =
    history.leadsToCheckpoint(block) || finalized.atOrBefore(block.slot)?.root === block.root;
  if (isBehind) return undefined;
  if (rootAt(finalized.slot) !== finalized.root) {
    const problem = `is on a branch without this database's finalized block, ${finalized.root} at slot ${finalized.slot}`;
    throw refusal(block, problem);
  }
  return tree.has(block.root) ? undefined : tree.highestOn(rootAt);
}

/** The history of a forged state could hold our newest blocks, and not their ancestors. */
function checkHistory(anchor: Anchor, tipState: PostState): void {
  const ours = tipState.history.toBytes();
  const theirs = splitState(anchor.state).historicalBlockHashes;
  if (!sameBytes(ours, theirs.subarray(0, ours.length)))
    throw refusal(anchor, `has another history than the stored block of slot ${tipState.slot}`);
}

/** Fork choice starts anew from a checkpoint that descends from the finalized block. Nothing is deleted. */
export async function moveToCheckpoint(
  deps: MoveDeps,
  source: CheckpointFiles | CheckpointUrl,
  signal: AbortSignal,
): Promise<CheckpointResult> {
  const { chainInfo, clock, postStates, pool, writer, ingest, logger } = deps;
  // On demand, since it loads HTTP and TLS.
  const { loadCheckpoint } = await import("../genesis/load-checkpoint.js");
  const verifyBlock = (block: DecodedBlock): Promise<boolean> =>
    pool.run("verifyBlock", proofTask(block), "block", signal);
  const options = { signal, verifyBlock: pool.verifies ? verifyBlock : undefined };
  const anchor = await loadCheckpoint(chainInfo.constants, source, options);
  const state = readPostState(splitState(anchor.state), anchor.root);

  for (let tip = findTip(deps, state); tip; ) {
    if (anchor.slot > clock.slot() + 1)
      throw refusal(anchor, `lies in the future: the clock is at slot ${clock.slot()}`);
    checkHistory(anchor, await postStates.load(tip));
    if (signal.aborted) throw abortError(signal);
    // An import may have brought more of its ancestors meanwhile.
    const checked = tip;
    tip = findTip(deps, state);
    if (tip !== checked) continue;
    await writer.moveToCheckpoint({ anchor, state, tip });
    logger.info(`moved from slot ${tip.slot} to the checkpoint at slot ${anchor.slot}`);
    await ingest.followUp();
    return { ...refOf(anchor), moved: true };
  }
  return { ...refOf(anchor), moved: false };
}
