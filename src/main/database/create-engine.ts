import { type ChainClock, chainClock } from "../../shared/clock.js";
import { VerityError } from "../../shared/errors.js";
import { MAX_BLOCK_BYTES, recordBytes } from "../../shared/tasks/slab-block-layout.js";
import type { Backend } from "../engine/backend/backend.js";
import { CallLimiter } from "../engine/call-limiter.js";
import type { ChainInfo } from "../engine/chain/chain-info.js";
import { statusOf } from "../engine/chain/chain-status.js";
import { HistoryOutlook } from "../engine/chain/history/history-outlook.js";
import type { StoredHistory } from "../engine/chain/history/stored-history.js";
import { DurableFeed } from "../engine/chain/reads/chain-feed.js";
import { CommitSnapshot, snapshotOfTree } from "../engine/chain/reads/commit-snapshot.js";
import { CommittedChain } from "../engine/chain/reads/committed-chain.js";
import { type PostStates, postStatesOf, StateCache } from "../engine/chain/reads/state-cache.js";
import { ChainWriter } from "../engine/chain/writes/chain-writer.js";
import type { ForkChoice } from "../engine/fork-choice/fork-choice.js";
import { VotePools } from "../engine/fork-choice/vote-pools.js";
import { StateBackfill } from "../engine/history/state-backfill.js";
import { slabSize } from "../engine/ingest/fill-slabs.js";
import { Ingest } from "../engine/ingest/ingest.js";
import { Pipeline } from "../engine/ingest/pipeline.js";
import { SingleBlocks } from "../engine/ingest/single-blocks.js";
import { Metrics } from "../engine/metrics.js";
import type { Storage } from "../engine/open-storage.js";
import { BufferPool } from "../engine/pool/buffer-pool.js";
import { allocateSlab, SlabPool } from "../engine/pool/slab-pool.js";
import { WorkerPool } from "../engine/pool/worker-pool.js";
import { EventBus } from "../node/events.js";
import type { Settings } from "./options.js";

/** The long-lived parts of the engine. Only this folder sees them all; each part gets those that it names. */
export interface Engine {
  readonly backend: Backend;
  readonly chainInfo: ChainInfo;
  readonly clock: ChainClock;
  readonly forkChoice: ForkChoice;
  readonly history: StoredHistory;
  readonly pools: VotePools;
  readonly pool: WorkerPool;
  readonly buffers: BufferPool;
  readonly slabs: SlabPool;
  readonly blockSlabs: SlabPool;
  readonly states: StateCache;
  readonly postStates: PostStates;
  /** What readers see. `forkChoice` runs ahead of it. */
  readonly committed: CommittedChain;
  readonly feed: DurableFeed;
  readonly writer: ChainWriter;
  readonly ingest: Ingest;
  readonly singleBlocks: SingleBlocks;
  readonly stateBackfill: StateBackfill;
  readonly calls: CallLimiter;
  readonly events: EventBus;
  readonly metrics: Metrics;
}

/** How many single blocks go through the pipeline side by side. */
const BLOCK_SLABS = 16;

export function createEngine({ backend, loaded }: Storage, settings: Settings): Engine {
  const { tuning, workers, verifierUrl, logger } = settings;
  const { chainInfo, forkChoice, history, headState } = loaded;
  const metrics = new Metrics();
  const events = new EventBus(logger);
  const timing = { genesisTime: chainInfo.genesisTime, slotMs: chainInfo.parameters.slotMs };
  const clock = chainClock(timing, settings.clock ?? Date.now);
  const calls = new CallLimiter(() => {
    if (settings.readOnly) throw new VerityError("READ_ONLY", "the database is open read-only");
    writer.requireRunning();
  });
  const { closing } = calls;

  // Threads and memory.
  const pool = new WorkerPool(
    { constants: chainInfo.constants, verifierUrl },
    { workers, taskTimeoutMs: tuning.taskTimeoutMs },
    metrics,
  );
  const buffers = new BufferPool(() => pool.collectSharedMemory());
  const slabPool = (count: number, sizeBytes: number): SlabPool =>
    new SlabPool(count, () => allocateSlab(sizeBytes, Boolean(settings.datadir)));
  const slabShape = { slabBytes: tuning.slabBytes, slabBlocks: tuning.slabBlocks };
  const slabs = slabPool(tuning.slabCount, slabSize(slabShape));
  const blockSlabs = slabPool(BLOCK_SLABS, recordBytes(MAX_BLOCK_BYTES));
  const lookupSlabs = slabPool(BLOCK_SLABS, recordBytes(MAX_BLOCK_BYTES));

  // Reads.
  const states = new StateCache(pool, buffers, tuning.stateCacheBytes);
  states.addPostState(headState);
  const firstCommit = new CommitSnapshot(
    backend.snapshot(),
    statusOf(forkChoice, history),
    history.snapshot(),
    snapshotOfTree(forkChoice),
  );
  const committed = new CommittedChain(firstCommit, states, chainInfo.validatorCount);
  const outlook = new HistoryOutlook(history, closing);
  const feed: DurableFeed = new DurableFeed({
    forkChoice,
    committed,
    outlook,
    genesisRoot: chainInfo.genesis.root,
    sync: () => writer.sync(),
  });

  // Writes.
  const pools = new VotePools(tuning.signaturePool, tuning.aggregatePool);
  const writer: ChainWriter = new ChainWriter({
    backend,
    chainInfo,
    forkChoice,
    history,
    states,
    pools,
    metrics,
    logger,
    emit: (event) => events.emit(event),
    committed,
    feed,
    groupLimit: { blocks: tuning.slabBlocks, bytes: tuning.batchBytes },
  });
  const postStates = postStatesOf(states, backend, () => writer.commitNow().written);

  // Imports.
  const pipeline = new Pipeline({
    chain: { clock, chainInfo, forkChoice, history, states: postStates },
    pool,
    writer,
    closing,
    metrics,
    logger,
  });
  const ingest = new Ingest({
    pipeline,
    buffers,
    slabs,
    slabShape,
    lookupSlabs,
    committed,
    logger,
  });
  const singleBlocks = new SingleBlocks({ pipeline, slabs: blockSlabs, forkChoice, closing });

  // Gaps in the history.
  const stateBackfill = new StateBackfill({
    chainInfo,
    committed,
    states,
    pool,
    writer,
    singleBlocks,
    calls,
    logger,
    onFailure: (error) => {
      outlook.statesFailure = error;
      outlook.notify();
    },
  });
  events.on("historyChanged", () => {
    outlook.notify();
    stateBackfill.start();
  });

  return {
    backend,
    chainInfo,
    clock,
    forkChoice,
    history,
    pools,
    pool,
    buffers,
    slabs,
    blockSlabs,
    states,
    postStates,
    committed,
    feed,
    writer,
    ingest,
    singleBlocks,
    stateBackfill,
    calls,
    events,
    metrics,
  };
}
