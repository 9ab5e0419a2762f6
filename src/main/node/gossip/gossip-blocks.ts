import { LRUCache } from "lru-cache";
import { ignore } from "../../../shared/async/promises.js";
import { type BlockRef, type Root, refOf } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { messageOf, VerityError, withDetails } from "../../../shared/errors.js";
import { type DecodedBlock, decodeBlock } from "../../../shared/tasks/slab-block-layout.js";
import type { Logger } from "../../../shared/telemetry.js";
import { checkOrphan, unknownParent } from "../../../shared/transition/block-checks.js";
import type { CallLimit } from "../../engine/call-limiter.js";
import type { BlockOutcome } from "../../engine/chain/writes/block-rows.js";
import type { ForkChoice } from "../../engine/fork-choice/fork-choice.js";
import { identifyBlock } from "../../engine/ingest/decode-response.js";
import type { BlockImport, SingleBlocks } from "../../engine/ingest/single-blocks.js";
import type { EventBus, Sender } from "../events.js";
import { accepted, type GossipVerdict, notNew, refused } from "./verdict.js";
import { type GossipVerifier, messageId, SenderLimit } from "./verification.js";
import type { WaitingMessage, WaitingPool } from "./waiting-pool.js";

/** What became of one block. One that is `waiting` imports by itself once `missingRoot` has. */
export type BlockResult =
  | (BlockRef & { readonly status: BlockOutcome })
  | (BlockRef & { readonly status: "waiting"; readonly missingRoot: Root });

export interface BlockDeps {
  readonly waiting: WaitingPool;
  readonly singleBlocks: SingleBlocks;
  readonly verifier: GossipVerifier;
  readonly forkChoice: ForkChoice;
  readonly clock: ChainClock;
  /** For copies of waiting blocks, which are verified after their call has returned. */
  readonly copies: CallLimit;
  readonly events: EventBus;
  readonly logger: Logger;
}

/** A reorg older than this is logged only at debug level, since an import replays many. */
const RECENT_SLOTS = 32;

/** Single blocks, and those that wait for their parents. */
export class GossipBlocks {
  readonly #waiting: WaitingPool;
  readonly #deps: BlockDeps;
  readonly #announced = new LRUCache<Root, true>({ max: 256 });
  readonly #senders = new SenderLimit();

  constructor(deps: BlockDeps) {
    this.#deps = deps;
    this.#waiting = deps.waiting;
    deps.events.on("reorg", ({ from, to, depth }) => {
      const level = deps.clock.slot() - to.slot <= RECENT_SLOTS ? "info" : "debug";
      deps.logger[level](
        `reorg of depth ${depth}, from slot ${from.slot} to ${to.root} at slot ${to.slot}`,
      );
    });
  }

  /** Resolves once the block's waiting descendants are in as well. */
  async import(ssz: Uint8Array, mayWait: boolean): Promise<BlockResult> {
    const waits = mayWait && this.#waiting.canHold(ssz.length);
    const result = await (waits ? this.#importOrWait(ssz) : this.#deps.singleBlocks.import(ssz));
    if (result.status === "waiting") return result;
    this.#report(result);
    if (this.#deps.forkChoice.tree.has(result.root)) await this.#waiting.release(result.root);
    return result;
  }

  /** The verdict is the block's own, and does not wait for its descendants. */
  async receive(ssz: Uint8Array, sender: Sender): Promise<GossipVerdict> {
    if (this.#deps.events.isHeard("gossipBlock")) this.announce(ssz);
    const result = await this.#importOrWait(ssz, sender).catch((error: unknown) => {
      this.#deps.events.emitIfRejected(ssz, error, sender);
      throw error;
    });
    if (result.status === "waiting")
      return refused(unknownParent(result.missingRoot), result.missingRoot);
    this.#report(result);
    if (this.#deps.forkChoice.tree.has(result.root))
      this.#waiting.release(result.root).catch(ignore);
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
    if (this.#deps.forkChoice.tree.has(block.root) || this.#announced.has(block.root)) return block;
    this.#announced.set(block.root, true);
    this.#deps.events.emit({ name: "gossipBlock", detail: block });
    return block;
  }

  /** What to ask peers for, to get the block `root`: its oldest ancestor that is not stored. */
  oldestMissing(root: Root): Root {
    const parents = this.#waiting.parents();
    let missing = root;
    for (let older = parents.get(missing); older; older = parents.get(missing)) {
      if (this.#deps.forkChoice.tree.has(older)) break;
      missing = older;
    }
    return missing;
  }

  async #importOrWait(ssz: Uint8Array, sender?: Sender): Promise<BlockResult> {
    const { singleBlocks, verifier } = this.#deps;
    const result = await this.#senders.run(verifier.verifies ? sender?.peer : undefined, () =>
      singleBlocks.import(ssz, {
        onOrphan: (borrowed, error) => this.#keepOrphan(borrowed, error),
      }),
    );
    if ("status" in result) return result;
    // A block that is too large for the pool still reports its missing ancestor.
    if (this.#waiting.canHold(ssz.length)) await this.#wait(result, sender);
    const missingRoot = this.oldestMissing(result.parentRoot);
    return { ...refOf(result), status: "waiting", missingRoot };
  }

  /** Copies a block that is worth waiting for, and throws why any other is not. */
  #keepOrphan(borrowed: DecodedBlock, unknown: VerityError): DecodedBlock {
    const { clock, forkChoice } = this.#deps;
    // No block before the anchor has a state to build on.
    if (borrowed.slot <= forkChoice.tree.anchor.slot) throw unknown;
    try {
      checkOrphan(borrowed, forkChoice.validatorCount, clock.slot());
    } catch (error) {
      throw error instanceof VerityError ? withDetails(error, refOf(borrowed)) : error;
    }
    return decodeBlock(borrowed.ssz);
  }

  async #wait(block: DecodedBlock, sender: Sender | undefined): Promise<void> {
    const { singleBlocks, verifier, copies, events, logger } = this.#deps;
    const source = sender?.peer;
    const id = messageId("block", block.ssz);
    const verify: WaitingMessage["verify"] = async (options) => {
      const priority = options?.lowPriority ? "aggregate" : "block";
      if (verifier.hasPassed(id)) return;
      await this.#senders.run(source, () => verifier.verifyBlock(id, block, priority));
    };
    const resume = async (): Promise<void> => {
      if (this.#deps.forkChoice.tree.has(block.root)) return;
      await verify();
      this.#report(await singleBlocks.import(block.ssz, { isProven: true }));
    };
    // A copy is verified under its own sender's limit, because the first sender's blocks may hang.
    const takeCopy = async (): Promise<void> => {
      await verify();
      if (this.#deps.forkChoice.tree.has(block.parentRoot))
        await resume().then(() => this.#waiting.release(block.root));
    };
    if (this.#waiting.has(id) && !verifier.hasPassed(id))
      copies
        .write(takeCopy)
        .catch((error: unknown) =>
          logger.debug(`dropped a copy of a waiting block: ${messageOf(error)}`),
        );
    await this.#waiting.add({
      ...refOf(block),
      id,
      source,
      signer: block.proposerIndex,
      sizeBytes: block.sszBytes,
      missingRoot: block.parentRoot,
      verify,
      resume,
      onDropped: sender && ((error) => events.emitIfRejected(block.ssz, error, sender)),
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
