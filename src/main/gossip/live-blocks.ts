import { ignore } from "../../shared/async.js";
import { type BlockRef, type Root, refOf } from "../../shared/bytes.js";
import { VerityError, withDetails } from "../../shared/errors.js";
import { type DecodedBlock, decodeBlock } from "../../shared/tasks/block-record.js";
import { unknownParent } from "../../shared/transition/admission.js";
import type { Lane } from "../chain/call-gate.js";
import type { Origin } from "../chain/origin.js";
import type { BlockOutcome } from "../chain/writes/checked-block.js";
import type { PoolLimit } from "../fork-choice/vote-pools.js";
import { invalidProof, proofTask } from "../ingest/check.js";
import type { BlockImport, Ingest } from "../ingest/ingest.js";
import type { Priority, WorkerPool } from "../pool/worker-pool.js";
import { SenderLimit } from "./sender-limit.js";
import { accepted, type GossipVerdict, notNew, refused } from "./verdict.js";
import { messageId } from "./verifications.js";
import { checkOrphan } from "./waiting-blocks.js";
import { type Waiter, type WaitingParts, WaitingPool } from "./waiting-pool.js";

/** What became of one block. One that is `waiting` imports by itself once `missingRoot` has. */
export type BlockResult =
  | (BlockRef & { readonly status: BlockOutcome })
  | (BlockRef & { readonly status: "waiting"; readonly missingRoot: Root });

export interface BlockParts extends WaitingParts {
  readonly origin: Origin;
  readonly ingest: Ingest;
  readonly pool: WorkerPool;
  readonly waitingPool: PoolLimit;
}

/** An older reorg is history that an import replays, and no news. */
const RECENT_SLOTS = 32;

/** Single blocks, and those that wait for their parents. */
export class LiveBlocks {
  readonly waiting: WaitingPool;
  readonly #parts: BlockParts;
  readonly #copies: Lane;
  readonly #senders = new SenderLimit();

  constructor(parts: BlockParts) {
    this.#parts = parts;
    this.#copies = parts.gate.lane("copies of waiting blocks", 32);
    this.waiting = new WaitingPool("block", parts.waitingPool, parts);
    parts.ingest.afterResponse(() => this.waiting.releaseReady());
    parts.events.on("reorg", ({ from, to, depth }) => {
      const level = parts.clock.slot() - to.slot <= RECENT_SLOTS ? "info" : "debug";
      parts.logger[level](
        `reorg of depth ${depth}, from slot ${from.slot} to ${to.root} at slot ${to.slot}`,
      );
    });
  }

  /** Resolves once the block's waiting descendants are in as well. */
  async import(ssz: Uint8Array, mayWait: boolean): Promise<BlockResult> {
    const waits = mayWait && this.waiting.canHold(ssz.length);
    const result = await (waits ? this.#importOrWait(ssz) : this.#parts.ingest.importBlock(ssz));
    if (result.status === "waiting") return result;
    this.#report(result);
    if (this.#isStored(result.root)) await this.waiting.release(result.root);
    return result;
  }

  /** The verdict is the block's own, and does not wait for its descendants. */
  async receive(ssz: Uint8Array, source: string | undefined): Promise<GossipVerdict> {
    const result = await this.#importOrWait(ssz, source);
    if (result.status === "waiting")
      return refused(unknownParent(result.missingRoot), result.missingRoot);
    this.#report(result);
    if (this.#isStored(result.root)) this.waiting.release(result.root).catch(ignore);
    return result.status === "imported" ? accepted() : notNew();
  }

  /** What to ask peers for, to get the block `root`: its oldest ancestor that is not stored. */
  oldestMissing(root: Root): Root {
    const parents = this.waiting.parents();
    let missing = root;
    for (let older = parents.get(missing); older; older = parents.get(missing)) {
      if (this.#isStored(older)) break;
      missing = older;
    }
    return missing;
  }

  async #importOrWait(ssz: Uint8Array, source?: string): Promise<BlockResult> {
    const { ingest, pool } = this.#parts;
    const result = await this.#senders.run(pool.verifies ? source : undefined, () =>
      ingest.importBlock(ssz, (lent, error) => this.#keepOrphan(lent, error)),
    );
    if ("status" in result) return result;
    // One that the pool cannot hold still tells gossip what to fetch.
    if (this.waiting.canHold(ssz.length)) await this.#wait(result, source);
    const missingRoot = this.oldestMissing(result.parentRoot);
    return { ...refOf(result), status: "waiting", missingRoot };
  }

  /** Copies a block that is worth waiting for, and throws why any other is not. */
  #keepOrphan(lent: DecodedBlock, unknown: VerityError): DecodedBlock {
    const { origin, clock, forkChoice } = this.#parts;
    // No block before the anchor has a state to build on.
    if (lent.slot <= forkChoice.tree.anchor.slot) throw unknown;
    try {
      checkOrphan(lent, origin.validatorCount, clock.slot());
    } catch (error) {
      throw error instanceof VerityError ? withDetails(error, refOf(lent)) : error;
    }
    return decodeBlock(lent.ssz);
  }

  async #wait(block: DecodedBlock, source: string | undefined): Promise<void> {
    const { ingest, pool, gate, verifications } = this.#parts;
    const id = messageId("block", block.ssz);
    const prove = async (priority: Priority): Promise<void> => {
      if (await pool.run("verifyBlock", proofTask(block), priority, gate.closing)) return;
      throw withDetails(invalidProof(), refOf(block));
    };
    const verify: Waiter["verify"] = async (options) => {
      const priority = options?.amidFlood ? "aggregate" : "block";
      if (verifications.hasPassed(id)) return;
      await this.#senders.run(source, () => verifications.once(id, () => prove(priority)));
    };
    const resume = async (): Promise<void> => {
      if (this.#isStored(block.root)) return;
      await verify();
      this.#report(await ingest.importBlock(block.ssz, undefined, { isProven: true }));
    };
    // The first sender's turns may be taken by blocks that hang, so a copy uses its own sender's.
    const takeCopy = async (): Promise<void> => {
      await verify();
      if (this.#isStored(block.parentRoot))
        await resume().then(() => this.waiting.release(block.root));
    };
    if (this.waiting.has(id) && !verifications.hasPassed(id))
      this.#copies.write(takeCopy).catch(ignore);
    await this.waiting.add({
      ...refOf(block),
      id,
      source,
      signer: block.proposerIndex,
      sizeBytes: block.ssz.length,
      missingRoot: block.parentRoot,
      verify,
      resume,
    });
  }

  #isStored(root: Root): boolean {
    return this.#parts.forkChoice.tree.get(root) !== undefined;
  }

  #report({ status, slot, root }: BlockImport): void {
    if (status !== "imported") return;
    const { head, justified, finalized } = this.#parts.forkChoice;
    this.#parts.logger.info(
      `imported block ${root} at slot ${slot}; head ${head.slot}, justified ${justified.slot}, finalized ${finalized.slot}`,
    );
  }
}
