import type { BlockRef, Database, NetworkProblem, SyncProgress } from "../../index.js";
import { describeScheme } from "../../shared/chain-parameters.js";
import type { NetworkContext } from "./network-context.js";

/** Where a node stands in the network. */
export interface NetworkStatus {
  /** The number of connected peers, listed or not. */
  readonly peers: number;
  /** Of the range sync or the backfill, while one runs. */
  readonly progress: SyncProgress | undefined;
  /** What holds the node up, if anything does. */
  readonly problem: NetworkProblem | undefined;
}

/** A block is on its way for part of each slot, and a Status is up to a slot old. */
const SYNCED_WITHIN_SLOTS = 2;

const isInFuture = (db: Database, { slot }: BlockRef): boolean =>
  slot > db.currentSlot() + SYNCED_WITHIN_SLOTS;

export function syncStatusOf({ db, peers }: NetworkContext): "idle" | "syncing" | "synced" {
  const heads = peers.trusted.flatMap(({ status, conflict }) =>
    status && !conflict && !isInFuture(db, status.head) ? status.head.slot : [],
  );
  if (heads.length === 0) return "idle";
  if (db.getPeerAhead()) return "syncing";
  // A peer's head counts only up to the clock's slot.
  const target = Math.min(Math.max(...heads), db.currentSlot());
  return target > db.status().head.slot + SYNCED_WITHIN_SLOTS ? "syncing" : "synced";
}

function whyNoPeers({ db, peers }: NetworkContext): string | undefined {
  const candidates = [...peers.trusted, ...peers.listed];
  const lastError = candidates.find((peer) => peer.lastError)?.lastError;
  if (candidates.length > 0) return lastError && `no peer reachable: ${lastError}`;
  return db.verifies
    ? "no peer yet: with no bootnode, this node waits to be dialled"
    : "no peer to follow: with neither a bootnode nor a verifier, this node only serves";
}

const anotherChain = (evidence: string): NetworkProblem => ({
  code: "ANOTHER_CHAIN",
  message: `the peers are on another chain: ${evidence}`,
});

function problemOf(net: NetworkContext): NetworkProblem | undefined {
  const { db, clock, sync } = net;
  const { checkpoint, head, finalized } = db.status();
  const peers = net.peers.trusted.filter(({ lastError }) => !lastError);
  const [first] = peers;
  if (!first) {
    const message = whyNoPeers(net);
    return message === undefined ? undefined : { code: "NO_PEERS", message };
  }
  if (peers.every(({ conflict }) => conflict?.isAtCheckpoint))
    return anotherChain(
      `${first.id} has another ${checkpoint.slot ? `block at slot ${checkpoint.slot}` : "genesis"}`,
    );
  if (peers.every(({ conflict }) => conflict?.finalized === finalized.root)) {
    const message = `no peer has this node's finalized block, ${finalized.root} at slot ${finalized.slot}, on its chain`;
    return { code: "FINALITY_CONFLICT", message };
  }
  if (clock.problem) return { code: "CLOCK_OFF", message: clock.problem };
  if (peers.every(({ status }) => status && isInFuture(db, status.head)))
    return anotherChain(
      `${first.id} has a head in the future, unless this clock or the slot time is wrong`,
    );
  if (syncStatusOf(net) !== "syncing") return undefined;
  if (sync.last?.outcome === "checkpoint-required") {
    const need = `a checkpoint is needed: no peer serves the blocks after slot ${head.slot}`;
    const message = sync.moveFailure ? `${need}, and ${sync.moveFailure}` : need;
    return { code: "CHECKPOINT_REQUIRED", message };
  }
  const fault = sync.last?.outcome === "stalled" ? sync.last.faults.at(-1) : undefined;
  if (fault?.code === "UNKNOWN_PARENT_BLOCK")
    return anotherChain(`the blocks of ${fault.peer} do not build on this node's`);
  const code = fault?.code === "UNSUPPORTED_FORK" ? fault.code : "STALLED";
  return fault && { code, message: `sync is stalled: ${fault.peer}: ${fault.message}` };
}

/** A peer may pass on anyone's votes, so their scheme only explains a problem that has other evidence. */
function withOtherScheme({ db, peers }: NetworkContext, problem: NetworkProblem): NetworkProblem {
  const peer = peers.trusted.find(({ voteScheme = db.scheme }) => voteScheme !== db.scheme);
  if (!peer?.voteScheme || problem.code === "CLOCK_OFF") return problem;
  const schemes = `${peer.id} sends votes of ${describeScheme(peer.voteScheme)}, and this chain has ${describeScheme(db.scheme)}`;
  return { ...problem, message: `${problem.message}; ${schemes}` };
}

export function networkStatusOf(net: NetworkContext): NetworkStatus {
  const { progress } = net.sync;
  const problem = progress?.blocksPerSecond ? undefined : problemOf(net);
  return {
    peers: net.peers.connected.length,
    progress,
    problem: problem && withOtherScheme(net, problem),
  };
}
