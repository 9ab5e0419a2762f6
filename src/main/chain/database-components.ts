import type { ChainClock } from "../../shared/clock.js";
import type { PostState } from "../../shared/transition/post-state.js";
import type { Backend } from "../backend/backend.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import type { VotePools } from "../fork-choice/vote-pools.js";
import type { BufferPool } from "../pool/buffer-pool.js";
import type { SlabPool } from "../pool/slab-pool.js";
import type { WorkerPool } from "../pool/worker-pool.js";
import type { Logger } from "../telemetry/logger.js";
import type { Metrics } from "../telemetry/metrics.js";
import type { CallLimiter } from "./api-call-limiter.js";
import type { DurableFeed } from "./durable-chain-feed.js";
import type { EventBus } from "./events.js";
import type { SyncActivity } from "./is-catching-up.js";
import type { LoadedChain } from "./load-chain.js";
import type { ObservedSigners } from "./observed-signers.js";
import type { CommittedChain } from "./reads/committed-chain.js";
import type { StateCache } from "./reads/state-cache.js";
import type { ChainWriter } from "./writes/chain-writer.js";

/** The long-lived objects of an open database. Each feature picks those that it uses. */
export interface Components extends Omit<LoadedChain, "headState"> {
  readonly backend: Backend;
  readonly logger: Logger;
  readonly metrics: Metrics;
  readonly clock: ChainClock;
  readonly pool: WorkerPool;
  readonly buffers: BufferPool;
  readonly slabs: SlabPool;
  /** For single blocks, so that one from gossip never waits for a slab that an import holds. */
  readonly blockSlabs: SlabPool;
  /** The same for blocks that are fetched by root. */
  readonly lookupSlabs: SlabPool;
  readonly states: StateCache;
  readonly pools: VotePools;
  readonly observedSigners: ObservedSigners;
  readonly syncActivity: SyncActivity;
  readonly events: EventBus;
  /** What readers see. `forkChoice` runs ahead of it. */
  readonly committed: CommittedChain;
  readonly feed: DurableFeed;
  readonly writer: ChainWriter;
  /** The state after any block of the tree, committed or not. */
  postStateOf(node: BlockNode): Promise<PostState>;
  readonly calls: CallLimiter;
}
