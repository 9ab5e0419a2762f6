import { setMaxListeners } from "node:events";
import type { Database } from "../../index.js";
import { deferred } from "../../shared/async.js";
import { asBuffer } from "../../shared/bytes.js";
import { SLOT_MS } from "../../shared/constants.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { pause } from "../../shared/net/backoff.js";
import type { MessageKind } from "../../shared/net/messages.js";
import { movedCopy } from "../../shared/net/moved-copy.js";
import type { Bootnode } from "./addresses.js";
import { catchUp } from "./catch-up.js";
import { ClockCheck } from "./clock-check.js";
import { keepConnected } from "./dial.js";
import { Intake } from "./intake.js";
import { Link, type LinkListener } from "./link.js";
import { NetworkMetrics } from "./metrics.js";
import type { Network } from "./network.js";
import { type NetworkOptions, parseBootnodes, resolveNetworkOptions } from "./options.js";
import type { NodeParts } from "./parts.js";
import { Peers } from "./peers.js";
import { statusOf, syncStatusOf } from "./status.js";

const UNVERIFIED_NOTICE =
  "With no verifier, proofs are not checked: this node takes blocks and votes only from its " +
  "bootnodes, and follows the chain that they report.";

function listenerOf({ db, peers, metrics }: NodeParts, intake: Intake): LinkListener {
  return {
    respond: (kind, request) => db.serve.shared[kind](request),
    async receive(id, kind, ssz) {
      const isAccepted = await intake.receive(peers.get(id), kind, ssz);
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
      peers.note(event);
      // A stranger is asked too: that is how it learns of this node's chain.
      if (event.type === "connected") void intake.askStatus(peers.get(event.peer));
    },
    lost() {
      metrics.restarts.inc();
      for (const peer of peers.connected) peers.disconnect(peer);
    },
  };
}

/** Returns when the network closes, or its database has stopped. */
async function pollEachSlot({ db, peers, closing }: NodeParts, intake: Intake): Promise<void> {
  try {
    for (await pause(SLOT_MS, closing); !closing.aborted; await pause(SLOT_MS, closing)) {
      db.checkHealth();
      for (const peer of peers.connected) void intake.askStatus(peer);
      intake.retry();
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
  const [link, metrics] = [new Link(logger), new NetworkMetrics(config.subnets)];
  const stop = new AbortController();
  const [peers, clock, closing] = [new Peers(db, link, metrics), new ClockCheck(db), stop.signal];
  const sync: NodeParts["sync"] = { news: deferred(), backfillDueMs: 0 };
  const needsVouching = !verifies && !trustGossip;
  const parts = { db, closing, needsVouching, keepSignature, link, metrics, peers, clock, sync };
  const intake = new Intake(parts);
  peers.list(config.bootnodes);
  const listener = listenerOf(parts, intake);
  const identity = await link.start({ ...config, verifies, validatorCount }, listener);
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
    for (const peer of peers.listed) void keepConnected(parts, peer, dialling.signal);
  };
  list(config.bootnodes);
  const unlisten = db.on("dropped", ({ kind, source, verdict, error }) => {
    if (verdict === "reject" && source) peers.countInvalid(peers.get(source), kind, error);
  });
  const syncing = catchUp(parts);
  const leave = (): void => stop.abort(new VerityError("CLOSED", "the network is closed"));
  // Without its database a node has nothing to offer, and would keep the process alive.
  const closed = pollEachSlot(parts, intake).then(async () => {
    leave();
    dialling.abort();
    unlisten();
    await Promise.all([syncing, link.close()]);
    for (const peer of peers.connected) peers.disconnect(peer);
  });
  const publish = (kind: MessageKind, ssz: Uint8Array, subnet = 0): Promise<number> =>
    link.call((api) => api.publish(kind, subnet, movedCopy(ssz)));

  return {
    ...identity,
    status: () => statusOf(parts),
    syncStatus: () => syncStatusOf(parts),
    peers: () => peers.all.map(({ info }) => info),
    setBootnodes: async (bootnodes) => list(await parseBootnodes(bootnodes)),
    publishBlock: (ssz) => db.importBlock(ssz, { wait: false }).then(() => publish("block", ssz)),
    publishAggregate: (ssz) => db.submitAggregate(ssz).then(() => publish("aggregate", ssz)),
    async publishAttestation(ssz) {
      await db.submitAttestation(ssz, { keepSignature });
      return publish("attestation", ssz, Number(asBuffer(ssz).readBigUInt64LE()) % config.subnets);
    },
    // A thread that is being restarted has no mesh.
    metrics: async () =>
      metrics.render(peers.connected, await link.call((api) => api.meshPeers()).catch(() => [])),
    close() {
      leave();
      return closed;
    },
  };
}
