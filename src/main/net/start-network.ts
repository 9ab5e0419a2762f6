import { setMaxListeners } from "node:events";
import { LRUCache } from "lru-cache";
import type { Database } from "../../index.js";
import { deferred } from "../../shared/async/promises.js";
import { pause } from "../../shared/async/retry.js";
import { asBuffer } from "../../shared/bytes.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import type { MessageKind } from "../../shared/net/messages.js";
import { transferCopy } from "../../shared/threads/rpc.js";
import type { Bootnode } from "./addresses.js";
import { ClockCheck } from "./clock-check.js";
import { dialListedPeers } from "./dial.js";
import { fetchMissingBlocks } from "./fetch-blocks.js";
import { NetworkMetrics } from "./metrics.js";
import type { Network } from "./network.js";
import type { NetworkContext } from "./network-context.js";
import { networkStatusOf, syncStatusOf } from "./network-status.js";
import { NetworkThread, type ThreadListener } from "./network-thread.js";
import { type NetworkOptions, parseBootnodes, resolveNetworkOptions } from "./options.js";
import { storeReports } from "./peer-reports.js";
import { PeerTable } from "./peer-table.js";
import { receiveGossip } from "./receive-gossip.js";
import { askStatus } from "./status-exchange.js";
import { runSyncLoop } from "./sync-loop.js";

const UNVERIFIED_NOTICE =
  "With no verifier, proofs are not checked: this node takes blocks and votes only from its " +
  "bootnodes, and follows the chain that they report.";

/** How soon a peer that did not send a block is asked for it again. */
const ASKED_ROOTS = { max: 4096, ttl: 30_000 };
const BEATS_PER_SLOT = 8;

function listenerOf(net: NetworkContext): ThreadListener {
  const { db, peers, metrics } = net;
  return {
    admit(id) {
      const isAdmitted = peers.admits(peers.get(id));
      if (!isAdmitted) metrics.connections.inc({ direction: "inbound", result: "error" });
      return isAdmitted;
    },
    connected(id, direction, address) {
      db.logger.debug(`peer ${id}: connected`);
      metrics.connections.inc({ direction, result: "success" });
      peers.connect(peers.get(id), direction, address);
      // A stranger is asked too: that is how it learns of this node's chain.
      void askStatus(net, peers.get(id));
    },
    identified: (id, client) => peers.update(peers.get(id), { client }),
    disconnected(id, direction, reason, isGone) {
      db.logger.debug(`peer ${id}: disconnected`);
      metrics.disconnections.inc({ direction, reason });
      if (isGone) peers.disconnect(peers.get(id), reason !== "local_close");
    },
    offended: (id, offence) => peers.punish(peers.get(id), offence),
    async receive(id, kind, ssz) {
      const isAccepted = await receiveGossip(net, { peer: peers.get(id), kind, ssz });
      if (isAccepted) metrics.gossip.inc({ kind });
      return isAccepted;
    },
    lost() {
      metrics.restarts.inc();
      for (const peer of peers.connected) peers.disconnect(peer);
    },
  };
}

/** Returns when the network closes, or its database has stopped. */
async function runHeartbeat(net: NetworkContext): Promise<void> {
  const { db, peers, closing } = net;
  try {
    for (let beat = 1; !closing.aborted; beat++, await pause(db.slotMs / BEATS_PER_SLOT, closing)) {
      db.checkHealth();
      net.thread.updateRangeOffer();
      dialListedPeers(net);
      db.reportNetwork({ syncStatus: syncStatusOf(net), problem: networkStatusOf(net).problem });
      if (beat % BEATS_PER_SLOT !== 0) continue;
      for (const peer of peers.connected) void askStatus(net, peer);
      fetchMissingBlocks(net);
    }
  } catch (error) {
    db.logger.warn(`leaving the network: ${messageOf(error)}`);
  }
}

/** Joins a network, and resolves once it listens. Ticking the database is left to the caller. */
export async function startNetwork(db: Database, options: NetworkOptions = {}): Promise<Network> {
  const { verifies, validatorCount, slotMs, logger } = db;
  const { keepSignatures: keepSignature = true, trustGossip } = options;
  const config = await resolveNetworkOptions(options, db.attestationCommitteeCount);
  db.checkHealth();
  const thread = new NetworkThread(db);
  const stop = new AbortController();
  const metrics: NetworkMetrics = new NetworkMetrics(config.subnets, () => peers.connected, thread);
  const peers = new PeerTable(db, thread, metrics);
  const closing = stop.signal;
  const net: NetworkContext = {
    db,
    closing,
    keepSignature,
    checkpoint: options.checkpoint,
    thread,
    metrics,
    peers,
    needsVouching: !verifies && !trustGossip,
    clock: new ClockCheck(db),
    awaitedBlocks: new Set(),
    fetches: new Map(),
    askedRoots: new LRUCache(ASKED_ROOTS),
    sync: { requested: deferred(), backfillDueMs: 0 },
  };
  peers.list(config.bootnodes);
  await storeReports(net);
  const identity = await thread.start(
    { ...config, verifies, validatorCount, slotMs },
    listenerOf(net),
  );
  if (!verifies) logger.warn(UNVERIFIED_NOTICE);

  // The gossip queue bounds its listeners.
  setMaxListeners(0, closing);
  const list = (bootnodes: readonly Bootnode[]): void => {
    closing.throwIfAborted();
    // Every node of a network is given the same list, and so finds itself in it.
    peers.list(bootnodes.filter(({ id }) => id !== identity.peerId));
    if (bootnodes.length > 0 && peers.listed.length === 0)
      logger.warn(`the only bootnode, ${identity.peerId}, has this node's own node key`);
    dialListedPeers(net);
  };
  list(config.bootnodes);
  const unlisten = db.on("dropped", ({ kind, source, verdict, error }) => {
    if (verdict === "reject" && source) peers.countInvalid(peers.get(source), kind, error);
  });
  const syncing = runSyncLoop(net);
  const leave = (): void => stop.abort(new VerityError("CLOSED", "the network is closed"));
  // Without its database a node has nothing to offer, and would keep the process alive.
  const closed = runHeartbeat(net).then(async () => {
    leave();
    unlisten();
    await Promise.all([syncing, thread.close()]);
    for (const peer of peers.connected) peers.disconnect(peer);
  });
  const publish = (kind: MessageKind, ssz: Uint8Array, subnet = 0): Promise<number> =>
    thread.call((api) => api.publish(kind, subnet, transferCopy(ssz)));

  return {
    ...identity,
    status: () => networkStatusOf(net),
    syncStatus: () => syncStatusOf(net),
    peers: () => peers.all.map(({ info }) => info),
    setBootnodes: async (bootnodes) => {
      list(await parseBootnodes(bootnodes));
      await storeReports(net);
    },
    publishBlock: (ssz) => db.importBlock(ssz, { wait: false }).then(() => publish("block", ssz)),
    publishAggregate: (ssz) => db.submitAggregate(ssz).then(() => publish("aggregate", ssz)),
    async publishAttestation(ssz) {
      await db.submitAttestation(ssz, { keepSignature });
      return publish("attestation", ssz, Number(asBuffer(ssz).readBigUInt64LE()) % config.subnets);
    },
    setValidatorRole(role) {
      if (role.isAggregator && !keepSignature)
        throw new VerityError(
          "INVALID_ARGUMENT",
          "an aggregator cannot have keepSignatures: false",
        );
      metrics.setValidatorRole(role);
    },
    checkHealth: () => closing.throwIfAborted(),
    metrics: () => metrics.render(),
    close() {
      leave();
      return closed;
    },
  };
}
