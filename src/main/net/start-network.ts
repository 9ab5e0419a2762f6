import { setMaxListeners } from "node:events";
import type { Database } from "../../index.js";
import { deferred } from "../../shared/async.js";
import { asBuffer } from "../../shared/bytes.js";
import { SLOT_MS } from "../../shared/constants.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import type { MessageKind } from "../../shared/net/messages.js";
import { transferCopy } from "../../shared/net/transfer-copy.js";
import { pause } from "../../shared/retry.js";
import type { Bootnode } from "./addresses.js";
import { ClockCheck } from "./clock-check.js";
import { keepConnected } from "./dial.js";
import { GossipHandler } from "./gossip-handler.js";
import { NetworkMetrics } from "./metrics.js";
import type { Network } from "./network.js";
import type { NetworkContext } from "./network-context.js";
import { networkStatusOf, syncStatusOf } from "./network-status.js";
import { NetworkThread, type ThreadListener } from "./network-thread.js";
import { type NetworkOptions, parseBootnodes, resolveNetworkOptions } from "./options.js";
import { PeerTable } from "./peer-table.js";
import { runSyncLoop } from "./sync-loop.js";

const UNVERIFIED_NOTICE =
  "With no verifier, proofs are not checked: this node takes blocks and votes only from its " +
  "bootnodes, and follows the chain that they report.";

function listenerOf({ db, peers, metrics }: NetworkContext, gossip: GossipHandler): ThreadListener {
  return {
    respond: (kind, request) => db.serve.shared[kind](request),
    async receive(id, kind, ssz) {
      const isAccepted = await gossip.receive(peers.get(id), kind, ssz);
      if (isAccepted) metrics.gossip.inc({ kind });
      return isAccepted;
    },
    async admit(id) {
      const isAdmitted = peers.admits(peers.get(id));
      if (!isAdmitted) metrics.connections.inc({ direction: "inbound", result: "error" });
      return isAdmitted;
    },
    async report(event) {
      db.logger.debug(`peer ${event.peer}: ${event.type}`);
      metrics.count(event);
      peers.record(event);
      // A stranger is asked too: that is how it learns of this node's chain.
      if (event.type === "connected") void gossip.askStatus(peers.get(event.peer));
    },
    lost() {
      metrics.restarts.inc();
      for (const peer of peers.connected) peers.disconnect(peer);
    },
  };
}

/** Returns when the network closes, or its database has stopped. */
async function pollEachSlot(
  { db, peers, closing }: NetworkContext,
  gossip: GossipHandler,
): Promise<void> {
  try {
    for (await pause(SLOT_MS, closing); !closing.aborted; await pause(SLOT_MS, closing)) {
      db.checkHealth();
      for (const peer of peers.connected) void gossip.askStatus(peer);
      gossip.retry();
    }
  } catch (error) {
    db.logger.warn(`leaving the network: ${messageOf(error)}`);
  }
}

/** Joins a network, and resolves once it listens. Ticking the database is left to the caller. */
export async function startNetwork(db: Database, options: NetworkOptions = {}): Promise<Network> {
  const { verifies, validatorCount, logger } = db;
  const { keepSignatures: keepSignature = true, trustGossip } = options;
  const config = await resolveNetworkOptions(options, db.attestationCommitteeCount);
  db.checkHealth();
  const [thread, clock, stop] = [
    new NetworkThread(logger),
    new ClockCheck(db),
    new AbortController(),
  ];
  // A thread that is being restarted has no mesh.
  const mesh = (): Promise<string[]> => thread.call((api) => api.meshPeers()).catch(() => []);
  const metrics: NetworkMetrics = new NetworkMetrics(config.subnets, () => peers.connected, mesh);
  const [peers, closing] = [new PeerTable(db, thread, metrics), stop.signal];
  const sync: NetworkContext["sync"] = { requested: deferred(), backfillDueMs: 0 };
  const needsVouching = !verifies && !trustGossip;
  const context = {
    db,
    closing,
    needsVouching,
    keepSignature,
    thread,
    metrics,
    peers,
    clock,
    sync,
  };
  const gossip = new GossipHandler(context);
  peers.list(config.bootnodes);
  const listener = listenerOf(context, gossip);
  const identity = await thread.start({ ...config, verifies, validatorCount }, listener);
  if (!verifies) logger.warn(UNVERIFIED_NOTICE);

  let dialling = new AbortController();
  const list = (bootnodes: readonly Bootnode[]): void => {
    closing.throwIfAborted();
    dialling.abort();
    dialling = new AbortController();
    // The bootnodes and the gossip queue bound their listeners.
    setMaxListeners(0, dialling.signal, closing);
    // Every node of a network is given the same list, and so finds itself in it.
    peers.list(bootnodes.filter(({ id }) => id !== identity.peerId));
    if (bootnodes.length > 0 && peers.listed.length === 0)
      logger.warn(`the only bootnode, ${identity.peerId}, has this node's own node key`);
    for (const peer of peers.listed) void keepConnected(context, peer, dialling.signal);
  };
  list(config.bootnodes);
  const unlisten = db.on("dropped", ({ kind, source, verdict, error }) => {
    if (verdict === "reject" && source) peers.countInvalid(peers.get(source), kind, error);
  });
  const syncing = runSyncLoop(context);
  const leave = (): void => stop.abort(new VerityError("CLOSED", "the network is closed"));
  // Without its database a node has nothing to offer, and would keep the process alive.
  const closed = pollEachSlot(context, gossip).then(async () => {
    leave();
    dialling.abort();
    unlisten();
    await Promise.all([syncing, thread.close()]);
    for (const peer of peers.connected) peers.disconnect(peer);
  });
  const publish = (kind: MessageKind, ssz: Uint8Array, subnet = 0): Promise<number> =>
    thread.call((api) => api.publish(kind, subnet, transferCopy(ssz)));

  return {
    ...identity,
    status: () => networkStatusOf(context),
    syncStatus: () => syncStatusOf(context),
    peers: () => peers.all.map(({ info }) => info),
    setBootnodes: async (bootnodes) => list(await parseBootnodes(bootnodes)),
    publishBlock: (ssz) => db.importBlock(ssz, { wait: false }).then(() => publish("block", ssz)),
    publishAggregate: (ssz) => db.submitAggregate(ssz).then(() => publish("aggregate", ssz)),
    async publishAttestation(ssz) {
      await db.submitAttestation(ssz, { keepSignature });
      return publish("attestation", ssz, Number(asBuffer(ssz).readBigUInt64LE()) % config.subnets);
    },
    metrics: () => metrics.render(),
    close() {
      leave();
      return closed;
    },
  };
}
