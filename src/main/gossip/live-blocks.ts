import pLimit from "p-limit";
import { type BlockRef, type Root, refOf } from "../../shared/bytes.js";
import { hasCode, isDatabaseError, messageOf, present } from "../../shared/errors.js";
import {
  type DecodedBlock,
  decodeBlockInto,
  MAX_BLOCK_BYTES,
  recordBytes,
} from "../../shared/tasks/block-record.js";
import type { Chain } from "../chain/chain.js";
import type { BlockOutcome } from "../chain/writes/checked-block.js";
import type { PoolLimit } from "../fork-choice/vote-pools.js";
import { check } from "../ingest/check.js";
import { Stager } from "../ingest/transition.js";
import { WaitingBlocks } from "./waiting-blocks.js";

/** What became of one block. One that is `waiting` imports by itself once `missingRoot` has. */
export type BlockResult =
  | (BlockRef & { readonly status: BlockOutcome })
  | (BlockRef & { readonly status: "waiting"; readonly missingRoot: Root });

/**
 * Single blocks, one after another, through the stages of the pipeline. They have a slab of their
 * own and are decoded and hashed on this thread, which is quicker than two trips to a worker.
 */
export class LiveBlocks {
  readonly waiting: WaitingBlocks;
  readonly #chain: Chain;
  readonly #inTurn = pLimit(1);
  readonly #slab = Buffer.from(new SharedArrayBuffer(recordBytes(MAX_BLOCK_BYTES)));

  constructor(chain: Chain, waitingPool: PoolLimit) {
    this.#chain = chain;
    this.waiting = new WaitingBlocks(waitingPool);
  }

  import(ssz: Uint8Array, mayWait: boolean): Promise<BlockResult> {
    return this.#inTurn(async (): Promise<BlockResult> => {
      const block = decodeBlockInto(this.#slab, ssz);
      let result: BlockResult;
      try {
        result = { ...refOf(block), status: await this.#store(block) };
      } catch (error) {
        const canWait = mayWait && this.waiting.canHold(block);
        if (!canWait || !hasCode(error, "UNKNOWN_PARENT_BLOCK")) throw error;
        result = { ...refOf(block), status: "waiting", missingRoot: this.waiting.add(block) };
      }
      await this.#storeReady();
      return result;
    });
  }

  /** Imports the waiting blocks whose parents came by another way. */
  async adopt(): Promise<void> {
    if (this.waiting.size > 0) await this.#inTurn(() => this.#storeReady());
  }

  async #store(block: DecodedBlock): Promise<BlockOutcome> {
    const { writer, services } = this.#chain;
    const { pool, metrics } = services;
    const startedMs = performance.now();
    const staged = await new Stager(this.#chain).stage(block);
    if (staged.kind === "extension")
      metrics.observeEach("transitionSeconds", 1, performance.now() - startedMs);
    const { passed, error } = await check([staged], {
      checkRoots: (task) => pool.runHere("checkRoots", task),
      verifyBlock: pool.verifies ? (task) => pool.run("verifyBlock", task, "live") : undefined,
    });
    if (error) throw error;
    const [outcome] = writer.addBlocks(passed);
    await writer.last.committed;
    return present(outcome, "the block's outcome");
  }

  async #storeReady(): Promise<void> {
    const { tree, services } = this.#chain;
    const isStored = (root: Root): boolean => tree.get(root) !== undefined;
    for (let ssz = this.waiting.takeReady(isStored); ssz; ssz = this.waiting.takeReady(isStored)) {
      const block = decodeBlockInto(this.#slab, ssz);
      await this.#store(block).catch((error: unknown) => {
        // The caller's own block is stored by now, so another's fault is not thrown at it.
        if (isDatabaseError(error)) throw error;
        services.logger.warn(`dropped the waiting block ${block.root}: ${messageOf(error)}`);
      });
    }
  }
}
