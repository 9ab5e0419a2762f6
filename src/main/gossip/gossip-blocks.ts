import { LRUCache } from "lru-cache";
import { ignore } from "../../shared/async.js";
import { type BlockRef, type Root, refOf } from "../../shared/bytes.js";
import { messageOf, VerityError, withDetails } from "../../shared/errors.js";
import { type DecodedBlock, decodeBlock } from "../../shared/tasks/slab-block-layout.js";
import { checkOrphan, unknownParent } from "../../shared/transition/pre-transition-checks.js";
import type { CallLimit } from "../chain/api-call-limiter.js";
import type { Components } from "../chain/database-components.js";
import type { BlockOutcome } from "../chain/writes/checked-block.js";
import type { RejectionLog, Sender } from "../diagnostics/rejection-log.js";
import type { BlockTree } from "../fork-choice/block-tree.js";
import type { PoolLimit } from "../fork-choice/vote-pools.js";
import { invalidProof, proofTask } from "../ingest/check-roots-and-proofs.js";
import { identifyBlock } from "../ingest/decode-block-response.js";
import type { Ingest } from "../ingest/ingest.js";
import type { BlockImport } from "../ingest/single-blocks.js";
import type { Priority } from "../pool/priority-semaphore.js";
import { SenderLimit } from "./sender-limit.js";
import { accepted, type GossipVerdict, notNew, refused } from "./verdict.js";
import { messageId } from "./verification-cache.js";
import { type WaitingDeps, type WaitingMessage, WaitingPool } from "./waiting-pool.js";

/** What became of one block. One that is `waiting` imports by itself once `missingRoot` has. */
export type BlockResult =
  | (BlockRef & { readonly status: BlockOutcome })
  | (BlockRef & { readonly status: "waiting"; readonly missingRoot: Root });

export interface BlockDeps extends WaitingDeps, Pick<Components, "chainInfo" | "pool"> {
  readonly ingest: Ingest;
  readonly rejections: RejectionLog;
  readonly waitingPool: PoolLimit;
}

/** A reorg older than this is logged only at debug level, since an import replays many. */
const RECENT_SLOTS = 32;

/** Single blocks, and those that wait for their parents. */
export class GossipBlocks {
  readonly waiting: WaitingPool;
  readonly #deps: BlockDeps;
  readonly #tree: BlockTree;
  readonly #copies: CallLimit;
  readonly #announced = new LRUCache<Root, true>({ max: 256 });
  readonly #senders = new SenderLimit();

  constructor(deps: BlockDeps) {
    this.#deps = deps;
    this.#tree = deps.forkChoice.tree;
    this.#copies = deps.calls.limit("copies of waiting blocks", 32);
    this.waiting = new WaitingPool("block", deps.waitingPool, deps);
    deps.ingest.afterResponse(() => this.waiting.releaseReady());
    deps.events.on("reorg", ({ from, to, depth }) => {
      const level = deps.clock.slot() - to.slot <= RECENT_SLOTS ? "info" : "debug";
      deps.logger[level](
        `reorg of depth ${depth}, from slot ${from.slot} to ${to.root} at slot ${to.slot}`,
      );
    });
  }

  /** Resolves once the block's waiting descendants are in as well. */
  async import(ssz: Uint8Array, mayWait: boolean): Promise<BlockResult> {
    const waits = mayWait && this.waiting.canHold(ssz.length);
    const result = await (waits ? this.#importOrWait(ssz) : this.#deps.ingest.importBlock(ssz));
    if (result.status === "waiting") return result;
    this.#report(result);
    if (this.#tree.has(result.root)) await this.waiting.release(result.root);
    return result;
  }

  /** The verdict is the block's own, and does not wait for its descendants. */
  async receive(ssz: Uint8Array, sender: Sender): Promise<GossipVerdict> {
    if (this.#deps.events.isHeard("gossipBlock")) this.announce(ssz);
    const result = await this.#importOrWait(ssz, sender).catch((error: unknown) => {
      this.#deps.rejections.add(ssz, error, sender);
      throw error;
    });
    if (result.status === "waiting")
      return refused(unknownParent(result.missingRoot), result.missingRoot);
    this.#report(result);
    if (this.#tree.has(result.root)) this.waiting.release(result.root).catch(ignore);
    return result.status === "imported" ? accepted() : notNew();
  }

  /** Sends `gossipBlock`, once for each block. */
  announce(ssz: Uint8Array): BlockRef | undefined {
    let block: BlockRef;
    try {
      block = refOf(identifyBlock(ssz));
    } catch {
      // An import names the fault.
      return undefined;
    }
    if (this.#tree.has(block.root) || this.#announced.has(block.root)) return block;
    this.#announced.set(block.root, true);
    this.#deps.events.emit({ name: "gossipBlock", detail: block });
    return block;
  }

  /** What to ask peers for, to get the block `root`: its oldest ancestor that is not stored. */
  oldestMissing(root: Root): Root {
    const parents = this.waiting.parents();
    let missing = root;
    for (let older = parents.get(missing); older; older = parents.get(missing)) {
      if (this.#tree.has(older)) break;
      missing = older;
    }
    return missing;
  }

  async #importOrWait(ssz: Uint8Array, sender?: Sender): Promise<BlockResult> {
    const { ingest, pool } = this.#deps;
    const result = await this.#senders.run(pool.verifies ? sender?.peer : undefined, () =>
      ingest.importBlock(ssz, (borrowed, error) => this.#keepOrphan(borrowed, error)),
    );
    if ("status" in result) return result;
    // A block that is too large for the pool still reports its missing ancestor.
    if (this.waiting.canHold(ssz.length)) await this.#wait(result, sender);
    const missingRoot = this.oldestMissing(result.parentRoot);
    return { ...refOf(result), status: "waiting", missingRoot };
  }

  /** Copies a block that is worth waiting for, and throws why any other is not. */
  #keepOrphan(borrowed: DecodedBlock, unknown: VerityError): DecodedBlock {
    const { chainInfo, clock, forkChoice } = this.#deps;
    // No block before the anchor has a state to build on.
    if (borrowed.slot <= forkChoice.tree.anchor.slot) throw unknown;
    try {
      checkOrphan(borrowed, chainInfo.validatorCount, clock.slot());
    } catch (error) {
      throw error instanceof VerityError ? withDetails(error, refOf(borrowed)) : error;
    }
    return decodeBlock(borrowed.ssz);
  }

  async #wait(block: DecodedBlock, sender: Sender | undefined): Promise<void> {
    const { ingest, pool, calls, verifications, logger, rejections } = this.#deps;
    const source = sender?.peer;
    const id = messageId("block", block.ssz);
    const prove = async (priority: Priority): Promise<void> => {
      if (await pool.run("verifyBlock", proofTask(block), priority, calls.closing)) return;
      throw withDetails(invalidProof(), refOf(block));
    };
    const verify: WaitingMessage["verify"] = async (options) => {
      const priority = options?.lowPriority ? "aggregate" : "block";
      if (verifications.hasPassed(id)) return;
      await this.#senders.run(source, () => verifications.once(id, () => prove(priority)));
    };
    const resume = async (): Promise<void> => {
      if (this.#tree.has(block.root)) return;
      await verify();
      this.#report(await ingest.importBlock(block.ssz, undefined, { isProven: true }));
    };
    // A copy is verified under its own sender's limit, because the first sender's blocks may hang.
    const takeCopy = async (): Promise<void> => {
      await verify();
      if (this.#tree.has(block.parentRoot))
        await resume().then(() => this.waiting.release(block.root));
    };
    if (this.waiting.has(id) && !verifications.hasPassed(id))
      this.#copies
        .write(takeCopy)
        .catch((error: unknown) =>
          logger.debug(`dropped a copy of a waiting block: ${messageOf(error)}`),
        );
    await this.waiting.add({
      ...refOf(block),
      id,
      source,
      signer: block.proposerIndex,
      sizeBytes: block.ssz.length,
      missingRoot: block.parentRoot,
      verify,
      resume,
      onDropped: sender && ((error) => rejections.add(block.ssz, error, sender)),
    });
  }

  #report({ status, slot, root }: BlockImport): void {
    if (status !== "imported") return;
    const { head, justified, finalized } = this.#deps.forkChoice;
    this.#deps.logger.info(
      `imported block ${root} at slot ${slot}; head ${head.slot}, justified ${justified.slot}, finalized ${finalized.slot}`,
    );
  }
}
