import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { InFlight } from "../../../../shared/async/in-flight.js";
import type { Root } from "../../../../shared/bytes.js";
import { splitState } from "../../../../shared/ssz/state-bytes.js";
import type { RebuiltState } from "../../../../shared/tasks/messages.js";
import { type PostState, readPostState } from "../../../../shared/transition/post-state.js";
import type { Backend } from "../../backend/backend.js";
import type { BlockNode } from "../../fork-choice/block-tree.js";
import type { BufferPool } from "../../pool/buffer-pool.js";
import type { Priority } from "../../pool/priority-semaphore.js";
import type { WorkerPool } from "../../pool/worker-pool.js";
import { TableReader } from "../../store/tables.js";
import { hashInWorker, rebuildState } from "./rebuild-state.js";
import type { SharedReadDeps } from "./shared-proofs.js";

const MAX_WAITING_REBUILDS = 256;
/** Enough recent post-states that an ordinary fork finds its parent's without a rebuild. */
const MAX_PARENT_STATES = 128;
const TALLY_OVERHEAD_BYTES = 256;

function weigh({ history, justifiedSlots, tallies, validatorCount }: PostState): number {
  return (
    history.sizeBytes +
    justifiedSlots.length +
    tallies.length * (TALLY_OVERHEAD_BYTES + (validatorCount >> 3))
  );
}

/** States by block root: as SSZ for readers, and in the transition's form for the next block. */
export class StateCache {
  readonly #workers: SharedReadDeps;
  readonly #rebuilt: LRUCache<Root, RebuiltState>;
  readonly #parents: LRUCache<Root, PostState>;
  /** The newest state is kept even if the cache is too small for it, or every block would need a rebuild. */
  #newest: PostState | undefined;
  /** Readers rebuild one state at a time, so that they cannot starve ingest of workers. */
  readonly #oneAtATime = pLimit(1);
  readonly #waiting = new InFlight("state rebuilds", MAX_WAITING_REBUILDS);
  readonly #loading = new Map<BlockNode, Promise<PostState>>();

  constructor(pool: WorkerPool, buffers: BufferPool, maxBytes: number) {
    const maxSize = Math.ceil(maxBytes / 2);
    this.#workers = { pool, buffers };
    this.#rebuilt = new LRUCache({
      maxSize,
      sizeCalculation: ({ bytes, frontier }) => bytes.length + frontier.length,
    });
    this.#parents = new LRUCache({ max: MAX_PARENT_STATES, maxSize, sizeCalculation: weigh });
  }

  /** The result belongs to the cache, and must not be changed. */
  async stateBytes(reader: TableReader, node: BlockNode): Promise<Uint8Array> {
    const state =
      this.#rebuilt.get(node.root) ??
      (await this.#waiting.run(() =>
        this.#oneAtATime(() => this.#rebuild(reader, node, "background")),
      ));
    return state.bytes;
  }

  cachedPostState(root: Root): PostState | undefined {
    return this.#newest?.block.root === root ? this.#newest : this.#parents.get(root);
  }

  /** Rebuilds a post-state for an import, ahead of readers. Calls for one block share the work. */
  loadPostState(reader: TableReader, node: BlockNode): Promise<PostState> {
    const loading =
      this.#loading.get(node) ??
      this.#rebuild(reader, node, "block")
        .then(({ bytes, frontier }) => {
          const state = readPostState(splitState(bytes), node.root, frontier);
          this.addPostState(state);
          return state;
        })
        .finally(() => this.#loading.delete(node));
    this.#loading.set(node, loading);
    return loading;
  }

  /** As `loadPostState`, but behind live blocks, and for a state that no import builds on. */
  async readPostState(reader: TableReader, node: BlockNode): Promise<PostState> {
    const { bytes, frontier } = await this.#rebuild(reader, node, "background");
    return readPostState(splitState(bytes), node.root, frontier);
  }

  addPostState(state: PostState): void {
    this.#newest = state;
    this.#parents.set(state.block.root, state);
  }

  async #rebuild(reader: TableReader, node: BlockNode, priority: Priority): Promise<RebuiltState> {
    const state =
      this.#rebuilt.get(node.root) ??
      (await rebuildState(reader, node, (task) =>
        hashInWorker(this.#workers, "hashState", task, priority),
      ));
    this.#rebuilt.set(node.root, state);
    return state;
  }
}

/** The state after any block of the tree, committed or not, in the transition's form. */
export interface PostStates {
  cached(root: Root): PostState | undefined;
  load(node: BlockNode): Promise<PostState>;
}

/** A state that is not cached is rebuilt from the tables, once the writer's rows so far are `written`. */
export function postStatesOf(
  states: StateCache,
  backend: Backend,
  written: () => Promise<void>,
): PostStates {
  return {
    cached: (root) => states.cachedPostState(root),
    load: async (node) =>
      states.cachedPostState(node.root) ??
      written().then(() => states.loadPostState(new TableReader(backend), node)),
  };
}
