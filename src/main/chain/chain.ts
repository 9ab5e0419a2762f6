import { type Clock, intervalAt, slotOf } from "../../shared/clock.js";
import type { PostState } from "../../shared/transition/post-state.js";
import type { Backend } from "../backend/backend.js";
import type { BlockNode, BlockTree } from "../fork-choice/block-tree.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import { type PoolLimit, VotePools } from "../fork-choice/vote-pools.js";
import type { WorkerPool } from "../pool/worker-pool.js";
import { TableReader } from "../store/reader.js";
import type { Logger } from "../telemetry/logger.js";
import type { Metrics } from "../telemetry/metrics.js";
import { DurableFeed } from "./durable-feed.js";
import { EventBus } from "./events.js";
import type { LoadedChain } from "./load.js";
import type { Origin } from "./origin.js";
import type { ProofWindow } from "./proof-window.js";
import { Moment } from "./reads/moment.js";
import { StateCache } from "./reads/state-cache.js";
import { CommittedChain } from "./reads/view.js";
import { statusOf } from "./status.js";
import { ChainWriter } from "./writes/writer.js";

export interface ChainServices {
  readonly backend: Backend;
  readonly pool: WorkerPool;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly metrics: Metrics;
}

export interface ChainLimits {
  readonly stateCacheBytes: number;
  readonly signaturePool: PoolLimit;
  readonly aggregatePool: PoolLimit;
}

/** An open chain's parts, wired together. `forkChoice` runs ahead; `committed` is what readers see. */
export class Chain {
  readonly services: ChainServices;
  readonly origin: Origin;
  readonly forkChoice: ForkChoice;
  readonly tree: BlockTree;
  readonly proofs: ProofWindow;
  readonly states: StateCache;
  readonly pools: VotePools;
  readonly events: EventBus;
  readonly committed: CommittedChain;
  readonly feed: DurableFeed;
  readonly writer: ChainWriter;

  constructor(
    { origin, forkChoice, proofs, headState }: LoadedChain,
    services: ChainServices,
    limits: ChainLimits,
  ) {
    const { tree } = forkChoice;
    this.services = services;
    this.origin = origin;
    this.forkChoice = forkChoice;
    this.tree = tree;
    this.proofs = proofs;
    this.states = new StateCache(services.pool, limits.stateCacheBytes);
    this.states.addPostState(headState);
    this.pools = new VotePools(limits.signaturePool, limits.aggregatePool);
    this.events = new EventBus(services.logger);

    const status = statusOf(forkChoice, tree.anchor, proofs.servedFromSlot);
    const first = new Moment(
      services.backend.snapshot(),
      status,
      tree,
      tree.size,
      origin.anchorHistory,
    );
    this.committed = new CommittedChain(first, this.states);
    this.feed = new DurableFeed(forkChoice, this.committed, () => this.writer.sync());
    this.writer = new ChainWriter({
      ...services,
      origin,
      forkChoice,
      proofs,
      states: this.states,
      pools: this.pools,
      events: this.events,
      wantsSync: () => this.feed.isAwaited,
      publish: (moment, synced) => {
        this.committed.publish(moment);
        if (synced) this.feed.onSynced(moment.status);
      },
    });
  }

  /** By the clock, whether or not ticks have been run. */
  currentInterval(): number {
    return intervalAt(this.origin.genesisTime, this.services.clock());
  }

  currentSlot(): number {
    return slotOf(this.currentInterval());
  }

  /** For any block of the tree, committed or not. */
  async postState(node: BlockNode): Promise<PostState> {
    const cached = this.states.cachedPostState(node.root);
    if (cached) return cached;
    await this.writer.last.written;
    return this.states.loadPostState(new TableReader(this.services.backend), node);
  }
}
