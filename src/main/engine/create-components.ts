import { allocateAligned } from "../../shared/aligned-memory.js";
import { chainClock } from "../../shared/clock.js";
import { VerityError } from "../../shared/errors.js";
import { MAX_BLOCK_BYTES, recordBytes } from "../../shared/tasks/slab-block-layout.js";
import { CallLimiter } from "../chain/api-call-limiter.js";
import { statusOf } from "../chain/chain-status.js";
import type { Components } from "../chain/database-components.js";
import { DurableFeed } from "../chain/durable-chain-feed.js";
import { EventBus } from "../chain/events.js";
import { SyncActivity } from "../chain/is-catching-up.js";
import { ObservedSigners } from "../chain/observed-signers.js";
import { CommitSnapshot, snapshotOfTree } from "../chain/reads/commit-snapshot.js";
import { CommittedChain } from "../chain/reads/committed-chain.js";
import { StateCache } from "../chain/reads/state-cache.js";
import { ChainWriter } from "../chain/writes/chain-writer.js";
import { VotePools } from "../fork-choice/vote-pools.js";
import { slabSize } from "../ingest/fill-slabs.js";
import { BufferPool } from "../pool/buffer-pool.js";
import { SlabPool } from "../pool/slab-pool.js";
import { WorkerPool } from "../pool/worker-pool.js";
import { TableReader } from "../store/table-reader.js";
import { Metrics } from "../telemetry/metrics.js";
import type { Storage } from "./open-storage.js";
import type { Settings } from "./options.js";

/** How many single blocks go through the pipeline side by side. */
const BLOCK_SLABS = 16;

export function createComponents({ backend, loaded }: Storage, settings: Settings): Components {
  const { tuning, workers, verifierUrl, logger } = settings;
  const { headState, ...chain } = loaded;
  const { chainInfo, forkChoice, history } = chain;
  const { tree } = forkChoice;
  const metrics = new Metrics();
  const pool = new WorkerPool(
    { constants: chainInfo.constants, verifierUrl },
    { workers, taskTimeoutMs: tuning.taskTimeoutMs },
    metrics,
  );
  const buffers = new BufferPool(() => pool.collectSharedMemory());
  const states = new StateCache(pool, buffers, tuning.stateCacheBytes);
  states.addPostState(headState);
  const pools = new VotePools(tuning.signaturePool, tuning.aggregatePool);
  const events = new EventBus(logger);
  const status = statusOf(forkChoice, tree.anchor, history);
  const committed = new CommittedChain(
    new CommitSnapshot(
      backend.snapshot(),
      status,
      history.snapshot(),
      snapshotOfTree(forkChoice),
      chainInfo.anchorHistory,
    ),
    states,
  );
  const feed = new DurableFeed(forkChoice, committed, () => writer.sync());
  const timing = { genesisTime: chainInfo.genesisTime, slotMs: chainInfo.parameters.slotMs };
  const clock = chainClock(timing, settings.clock ?? Date.now);
  const nextSlot = Math.floor(clock.elapsedMs() / clock.slotMs) + 1;
  const observedSigners = new ObservedSigners(chainInfo.validatorCount, nextSlot);
  const below = { ...chain, backend, logger, metrics, states, pools, observedSigners, events };
  const writer: ChainWriter = new ChainWriter({
    ...below,
    wantsSync: () => feed.isAwaited,
    publish: (commit, synced) => {
      committed.publish(commit);
      if (synced) feed.onSynced(commit.status);
    },
  });
  // Only a disk has a use for aligned memory.
  const slabPool = (count: number, sizeBytes: number): SlabPool =>
    new SlabPool(count, () =>
      settings.datadir ? allocateAligned(sizeBytes) : Buffer.from(new SharedArrayBuffer(sizeBytes)),
    );
  return {
    ...below,
    clock,
    syncActivity: new SyncActivity(clock),
    pool,
    buffers,
    slabs: slabPool(tuning.slabCount, slabSize(tuning)),
    blockSlabs: slabPool(BLOCK_SLABS, recordBytes(MAX_BLOCK_BYTES)),
    lookupSlabs: slabPool(BLOCK_SLABS, recordBytes(MAX_BLOCK_BYTES)),
    committed,
    feed,
    writer,
    postStateOf: async (node) =>
      states.cachedPostState(node.root) ??
      writer.last.written.then(() => states.loadPostState(new TableReader(backend), node)),
    calls: new CallLimiter(() => {
      if (settings.readOnly) throw new VerityError("READ_ONLY", "the database is open read-only");
      writer.requireRunning();
    }),
  };
}
