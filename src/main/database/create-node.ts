import type { Storage } from "../engine/open-storage.js";
import { createDuties, type Duties } from "../node/duties/duties.js";
import { createTrustedPeers, type TrustedPeers } from "../node/duties/trusted-peers.js";
import { createGossip, type Gossip } from "../node/gossip/gossip.js";
import { createResponder } from "../node/serve/responder.js";
import { createSigningGuard } from "../node/signing/signing-guard.js";
import type { LocalChain } from "../node/sync/local-chain.js";
import { SyncActivity } from "../node/sync/sync-activity.js";
import { createSync, type Sync } from "../node/sync/sync-api.js";
import type { Engine } from "./create-engine.js";
import type { Database } from "./database.js";
import type { Settings } from "./options.js";

export type NodeCalls = Gossip & Duties & TrustedPeers & Sync & Pick<Database, "serve" | "signing">;

function localChainOf({ forkChoice, history, committed, clock }: Engine): LocalChain {
  return {
    checkpointSlot: () => history.checkpoint.slot,
    clockSlot: clock.slot,
    headSlot: () => forkChoice.head.slot,
    finalizedSlot: () => forkChoice.finalized.slot,
    highestSlot: () => forkChoice.tree.highestSlot,
    has: (root) => forkChoice.tree.has(root),
    backfillRange: () => history.backfillRange,
    wantedRootAt: (slot) => history.wantedRootAt(slot),
    status: () => committed.latest.status,
  };
}

/** The calls that a node's main loop adds to the engine. */
export function createNode(engine: Engine, storage: Storage, settings: Settings): NodeCalls {
  const { backend, chainInfo, clock, forkChoice, committed, postStates, pools, writer } = engine;
  const { pool, buffers, ingest, singleBlocks, calls, events, metrics } = engine;
  const { readOnly, serveAllProofs, allowVolatileSigning, trustWatermarks, logger } = settings;
  const syncActivity = new SyncActivity(clock);
  const gossip = createGossip({
    scheme: chainInfo.parameters.scheme,
    waitingBlocks: settings.tuning.waitingPool,
    calls,
    singleBlocks,
    ingest,
    writer,
    forkChoice,
    pools,
    pool,
    clock,
    metrics,
    events,
    logger,
  });
  const duties = createDuties({
    constants: chainInfo.constants,
    calls,
    clock,
    forkChoice,
    committed,
    postStates,
    pools,
    writer,
    syncActivity,
    readOnly,
    metrics,
    events,
    logger,
  });
  const trustedPeers = createTrustedPeers({ calls, clock, forkChoice, writer });
  const chain = localChainOf(engine);
  const sync = createSync({
    calls,
    chain,
    ingest,
    buffers,
    activity: syncActivity,
    outlook: engine.feed.outlook,
    events,
    logger,
  });
  const chunks = { pool, buffers };
  const serve = createResponder({ committed, chunks, clock, serveAllProofs, logger });
  const { lock, watermarks } = storage;
  const signing = createSigningGuard(
    { backend, lock, calls, clock, chainInfo, events, allowVolatileSigning, trustWatermarks },
    watermarks,
  );
  return { ...gossip, ...duties, ...trustedPeers, ...sync, serve, signing };
}
