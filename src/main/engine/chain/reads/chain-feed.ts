import { abortable, type Deferred, deferred, ignore } from "../../../../shared/async/promises.js";
import { type BlockRef, type Root, refOf, rootsOf } from "../../../../shared/bytes.js";
import { present } from "../../../../shared/errors.js";
import {
  type Checkpoints,
  readCheckpoints,
  splitDiff,
  splitState,
} from "../../../../shared/ssz/state-bytes.js";
import type { ForkChoice } from "../../fork-choice/fork-choice.js";
import { tables } from "../../store/schema.js";
import type { HistoryOutlook } from "../history/history-outlook.js";
import type { HistoryRuns } from "../history/history-runs.js";
import type { SlotRun } from "../history/slot-runs.js";
import { readBlockRows } from "./block-rows.js";
import type { CommitSnapshot } from "./commit-snapshot.js";
import type { CommittedChain } from "./committed-chain.js";

/** The chain as of the last fsync. */
export interface DurableChain {
  readonly head: BlockRef;
  readonly finalized: BlockRef;
}

/** The first steps from one block towards another. */
export interface Route {
  /** Blocks to leave, newest first. */
  readonly reverted: readonly BlockRef[];
  /** Blocks to join, oldest first. Empty until `reverted` has reached the common ancestor. */
  readonly applied: readonly BlockRef[];
}

/** A block's header and body as SSZ, checked against its root. */
export interface FeedBlock extends BlockRef {
  readonly header: Uint8Array;
  readonly body: Uint8Array;
  /** Those of its post-state, if it has one. */
  readonly checkpoints: Checkpoints | undefined;
}

/** What a consumer needs in order to follow the durable chain from a cursor of its own. */
export interface ChainFeed {
  readonly outlook: HistoryOutlook;
  /** As of the last commit. */
  history(): HistoryRuns;
  /** The stored blocks whose states are computed next. */
  statesDue(): SlotRun | undefined;
  /** The same object until the durable head or finalized checkpoint changes. */
  durable(): DurableChain;
  /** The head of the last commit, which may not be durable yet. */
  committedHead(): BlockRef;
  /**
   * Resolves once `durable()` is no longer `seen`, or `signal` aborts. While anyone waits, every
   * commit that moves the head is synced.
   */
  waitForChange(seen: DurableChain, signal: AbortSignal): Promise<void>;
  /** Makes all that is committed durable. */
  sync(): Promise<void>;
  /** Whether a block has a state here or is in the checkpoint's history. The calls below need that. */
  knows(block: BlockRef): boolean;
  /** The last of a block and its ancestors at or below `slot`, stored or not. */
  ancestorAt(block: BlockRef, slot: number): BlockRef;
  /** At most `limit` steps towards a head, or none if the checkpoint has moved past that. */
  route(from: BlockRef, to: BlockRef, limit: number): Route;
  readBlocks(blocks: readonly BlockRef[]): Promise<FeedBlock[]>;
  /** A block's post-state as SSZ, if it has one. */
  readState(block: Root): Promise<Uint8Array | undefined>;
}

/** Each diff holds both checkpoints whole, so no state is rebuilt. An anchor has only a snapshot. */
async function checkpointsOf(
  commit: CommitSnapshot,
  blocks: readonly BlockRef[],
): Promise<Map<Root, Checkpoints>> {
  const { reader } = commit;
  const nodes = blocks.flatMap(({ root }) => commit.nodeWithState(root) ?? []);
  const roots = rootsOf(nodes.filter(({ parent }) => parent));
  const diffs = await reader.requireMany(tables.diffs, roots);
  const found = new Map(
    roots.map((root, at) => [root, readCheckpoints(splitDiff(present(diffs[at], "a diff")))]),
  );
  for (const { root } of nodes.filter(({ parent }) => !parent))
    found.set(root, readCheckpoints(splitState(await reader.require(tables.snapshots, root))));
  return found;
}

export interface FeedDeps {
  readonly forkChoice: ForkChoice;
  readonly committed: CommittedChain;
  readonly outlook: HistoryOutlook;
  readonly genesisRoot: Root;
  sync(): Promise<void>;
}

export class DurableFeed implements ChainFeed {
  readonly outlook: HistoryOutlook;
  readonly sync: () => Promise<void>;
  readonly #forkChoice: ForkChoice;
  readonly #committed: CommittedChain;
  readonly #genesisRoot: Root;
  #durable: DurableChain;
  #changed: Deferred<void> = deferred();
  #waiters = 0;

  /** Opening for writing flushes the log, so what a database starts with is durable. */
  constructor({ forkChoice, committed, outlook, genesisRoot, sync }: FeedDeps) {
    const { head, finalized } = committed.latest.status;
    this.outlook = outlook;
    this.sync = sync;
    this.#forkChoice = forkChoice;
    this.#committed = committed;
    this.#genesisRoot = genesisRoot;
    this.#durable = { head, finalized };
  }

  history(): HistoryRuns {
    return this.#committed.latest.history;
  }

  statesDue(): SlotRun | undefined {
    return this.history().statesDue(this.#genesisRoot);
  }

  get isAwaited(): boolean {
    return this.#waiters > 0;
  }

  durable(): DurableChain {
    return this.#durable;
  }

  committedHead(): BlockRef {
    return this.#committed.latest.status.head;
  }

  onSynced({ head, finalized }: DurableChain): void {
    if (this.#isDurable({ head, finalized })) return;
    this.#durable = { head, finalized };
    this.#changed.resolve();
    this.#changed = deferred();
  }

  async waitForChange(seen: DurableChain, signal: AbortSignal): Promise<void> {
    if (seen !== this.#durable) return;
    this.#waiters++;
    // If the sync fails the writer has stopped, and says so itself.
    if (!this.#isDurable(this.#forkChoice)) this.sync().catch(ignore);
    await abortable(this.#changed.promise, signal).catch(ignore);
    this.#waiters--;
  }

  knows(block: BlockRef): boolean {
    const { latest } = this.#committed;
    return (
      latest.nodeWithState(block.root) !== undefined || latest.history.leadsToCheckpoint(block)
    );
  }

  ancestorAt(block: BlockRef, slot: number): BlockRef {
    const { latest } = this.#committed;
    let found: BlockRef | undefined = latest.nodeWithState(block.root)?.atOrBefore(slot);
    for (let at = Math.min(slot, block.slot); !found && at >= 0; at--)
      [found] = latest.ancestry(at, at);
    return refOf(present(found, "genesis"));
  }

  route(from: BlockRef, to: BlockRef, limit: number): Route {
    const { latest } = this.#committed;
    const { checkpoint } = latest.status;
    const head = latest.node(to.root);
    if (!head) return { reverted: [], applied: [] };
    if (from.slot < checkpoint.slot && latest.history.leadsToCheckpoint(from)) {
      const applied: BlockRef[] = [];
      for (let slot = from.slot + 1; slot <= checkpoint.slot && applied.length < limit; slot++) {
        applied.push(...latest.ancestry(slot, slot));
      }
      return { reverted: [], applied };
    }
    const { node: start, tip } = present(latest.locate(from.root), "a route's first block");
    // From a side block of an older tree, a route leads only back to the canonical chain.
    const end = latest.node(start.root) ? head : start.commonAncestor(tip);
    const fork = start.commonAncestor(end);
    const reverted = start.ancestorsAbove(
      start.atDepth(Math.max(fork.depth, start.depth - limit)).slot,
    );
    const applied = end.atDepth(fork.depth + limit - reverted.length).ancestorsAbove(fork.slot);
    return { reverted: reverted.map(refOf), applied: applied.reverse().map(refOf) };
  }

  readBlocks(blocks: readonly BlockRef[]): Promise<FeedBlock[]> {
    return this.#committed.read(async (commit) => {
      const [rows, checkpoints] = await Promise.all([
        readBlockRows(commit.reader, blocks),
        checkpointsOf(commit, blocks),
      ]);
      return rows.map((row) => ({ ...row, checkpoints: checkpoints.get(row.root) }));
    });
  }

  async readState(block: Root): Promise<Uint8Array | undefined> {
    if (!this.#committed.latest.nodeWithState(block)) return undefined;
    return (await this.#committed.reader.getState(block))?.ssz;
  }

  #isDurable({ head, finalized }: DurableChain): boolean {
    return head.root === this.#durable.head.root && finalized.root === this.#durable.finalized.root;
  }
}
