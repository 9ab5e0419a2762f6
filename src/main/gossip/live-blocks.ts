import pLimit from "p-limit";
import { type BlockRef, type Root, refOf } from "../../shared/bytes.js";
import { isDatabaseError, messageOf } from "../../shared/errors.js";
import type { BlockOutcome } from "../chain/writes/checked-block.js";
import type { BlockTree } from "../fork-choice/block-tree.js";
import type { PoolLimit } from "../fork-choice/vote-pools.js";
import type { Ingest } from "../ingest/ingest.js";
import type { Logger } from "../telemetry/logger.js";
import { WaitingBlocks } from "./waiting-blocks.js";

/** What became of one block. One that is `waiting` imports by itself once `missingRoot` has. */
export type BlockResult =
  | (BlockRef & { readonly status: BlockOutcome })
  | (BlockRef & { readonly status: "waiting"; readonly missingRoot: Root });

/** Single blocks, and those that wait for their parents. */
export class LiveBlocks {
  readonly waiting: WaitingBlocks;
  readonly #ingest: Ingest;
  readonly #tree: BlockTree;
  readonly #logger: Logger;
  readonly #inTurn = pLimit(1);

  constructor(ingest: Ingest, tree: BlockTree, logger: Logger, waitingPool: PoolLimit) {
    this.#ingest = ingest;
    this.#tree = tree;
    this.#logger = logger;
    this.waiting = new WaitingBlocks(waitingPool);
  }

  async import(ssz: Uint8Array, mayWait: boolean): Promise<BlockResult> {
    const result = await this.#ingest.importBlock(ssz, (block, error): BlockResult => {
      if (!mayWait || !this.waiting.canHold(block)) throw error;
      return { ...refOf(block), status: "waiting", missingRoot: this.waiting.add(block) };
    });
    await this.adopt();
    return result;
  }

  /** Imports the waiting blocks whose parents have come. */
  adopt(): Promise<void> {
    return this.#inTurn(async () => {
      const isStored = (root: Root): boolean => this.#tree.get(root) !== undefined;
      const next = (): Buffer | undefined => this.waiting.takeReady(isStored);
      for (let ssz = next(); ssz; ssz = next()) {
        await this.#ingest.importBlock(ssz).catch((error: unknown) => {
          // The caller's own block is stored by now, so another's fault is not thrown at it.
          if (isDatabaseError(error)) throw error;
          this.#logger.warn(`dropped a waiting block: ${messageOf(error)}`);
        });
      }
    });
  }
}
